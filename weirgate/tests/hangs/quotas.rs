use std::time::Duration;

use futures::future::join_all;
use tokio::join;
use weirgate::{Limiter, LimiterBuilder, Rate, Rejected};

use crate::events::{ends, events, listen, on_both_flavours};

/// Longer than it takes to find a deadlock.
const WAIT: Duration = Duration::from_millis(1_800);

#[tokio::test]
async fn a_holder_that_waits_for_a_rate_or_a_pause_is_no_stall_and_no_deadlock() {
    type Case = (
        &'static str,
        fn(LimiterBuilder) -> LimiterBuilder,
        fn(&Limiter),
    );
    let cases: [Case; 4] = [
        ("held by rate", |it| it.rate(Rate::new(1, WAIT)), |_| ()),
        (
            "held by key_rate",
            |it| it.key_rate(Rate::new(1, WAIT)),
            |_| (),
        ),
        ("held by pause", |it| it, |it| it.pause(WAIT)),
        ("held by pause_key", |it| it, |it| it.pause_key(1, WAIT)),
    ];
    listen();
    let cases = cases.map(async |(name, with_quota, pause)| {
        let limiter = Limiter::builder(2, 8).name(name);
        let limiter = with_quota(limiter.stall_after(Duration::from_millis(300))).build();
        let request = limiter.request().key(1);
        let nested = request.run(async {
            pause(&limiter);
            request.run(async {}).await
        });
        assert_eq!(nested.await, Ok(Ok(())), "{name}");
        assert_eq!(
            [events("WARN", name), events("ERROR", name)].concat(),
            [""; 0]
        );
    });
    ends(join_all(cases)).await;
}

#[test]
fn a_key_that_nests_on_its_own_limit_is_refused_though_slots_are_free() {
    on_both_flavours(async || {
        let limiter = Limiter::builder(8, 8).key_limit(1).build();
        let request = limiter.request().key("host");
        let nested = request.run(request.run(async {})).await;
        assert_eq!(nested, Ok(Err(Rejected::Deadlock)));
    });
}

#[test]
fn a_deadlock_is_found_behind_a_rate() {
    on_both_flavours(async || {
        let limiter = Limiter::builder(1, 8).rate(Rate::new(1, WAIT)).build();
        let nested = limiter.run(limiter.run(async {}));
        let results = join!(biased; nested, limiter.run(async {}));
        assert_eq!(results, (Ok(Err(Rejected::Deadlock)), Ok(())));
    });
}

#[tokio::test]
async fn a_deadlock_on_one_key_is_broken_while_other_keys_move() {
    let limiter = Limiter::builder(8, 8).key_limit(1).build();
    let (own, again) = (limiter.request().key("a"), limiter.clone());
    let job = limiter
        .request()
        .key("b")
        .submit(async move { again.request().key("b").run(async {}).await });
    let others = async {
        loop {
            limiter
                .request()
                .key("c")
                .run(crate::events::sleep(10))
                .await
                .unwrap();
        }
    };
    let nested = tokio::select! {
        both = ends(async { tokio::join!(own.run(own.run(async {})), job) }) => both,
        () = others => unreachable!(),
    };
    assert_eq!(
        nested,
        (Ok(Err(Rejected::Deadlock)), Ok(Err(Rejected::Deadlock)))
    );
}
