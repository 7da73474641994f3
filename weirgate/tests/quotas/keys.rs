use std::iter::repeat_n;

use tokio::join;
use tokio::time::sleep;
use weirgate::{Limiter, Rate, Rejected};

use crate::starts::{CALLS, Call, most_in};
use crate::support::ms;

#[tokio::test(start_paused = true)]
async fn a_slow_host_has_its_cap_and_holds_up_no_other() {
    for call in CALLS {
        let limiter = Limiter::builder(32, 1_024).key_limit(4).build();
        let slow = call.starts(repeat_n(limiter.request().key(0), 100), 5_000);
        let others = call.starts((0..900).map(|url| limiter.request().key(1 + url % 9)), 50);
        let (slow, others) = join!(biased; slow, others);
        assert_eq!(most_in(&slow, 5_000), 4);
        assert!(
            others.iter().max() <= Some(&1_650),
            "{:?}",
            others.iter().max()
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_newcomer_starts_past_waiters_that_their_own_key_holds() {
    let limiter = Limiter::builder(8, 2)
        .key_limit(2)
        .key_rate(Rate::per_second(3))
        .build();
    let _held = limiter
        .request()
        .key("full")
        .weight(2)
        .try_acquire()
        .unwrap();
    (0..3).for_each(|_| drop(limiter.request().key("spent").try_acquire().unwrap()));
    let _queued = ["full", "spent"].map(|key| limiter.request().key(key).submit(async {}));

    let refusal = |key| limiter.request().key(key).try_acquire().err();
    let refusals = ["full", "spent", "new"].map(refusal);
    assert_eq!(
        refusals,
        [Some(Rejected::Full), Some(Rejected::Throttled), None]
    );
    assert!(limiter.try_acquire().is_ok());
}

#[tokio::test(start_paused = true)]
async fn each_key_has_its_rate_and_its_pause_within_the_rate_of_all() {
    for call in CALLS {
        let limiter = Limiter::builder(8, 64)
            .key_rate(Rate::per_second(1))
            .rate(Rate::new(2, ms(100)))
            .build();
        limiter.pause_key("d", ms(450));
        let requests = ["a", "a", "b", "c", "d", "d"].map(|key| limiter.request().key(key));
        assert_eq!(
            call.starts(requests, 0).await,
            [0, 1_000, 0, 100, 450, 1_450]
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_key_can_be_paused_on_a_limiter_with_no_quotas() {
    let limiter = Limiter::new(8, 64);
    limiter.pause_key("a", ms(300));
    let requests = ["a", "b"].map(|key| limiter.request().key(key));
    assert_eq!(Call::Run.starts(requests, 0).await, [300, 0]);
}

#[tokio::test(start_paused = true)]
async fn past_the_most_keys_new_ones_are_refused_and_none_is_forgotten_early() {
    let limiter = Limiter::builder(8, 0)
        .key_rate(Rate::per_second(1))
        .max_keys(100)
        .build();
    let call = |key: u32| limiter.request().key(key).try_acquire().map(drop);
    for round in 0..3 {
        let keys = round * 100..(round + 1) * 100;
        keys.clone().for_each(|key| call(key).unwrap());
        sleep(ms(999)).await;
        assert_eq!(call(keys.end), Err(Rejected::Full));
        assert!(keys.map(call).all(|it| it == Err(Rejected::Throttled)));
        sleep(ms(1)).await;
    }
}
