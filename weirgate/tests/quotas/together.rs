//! Quotas beside the limiter's other features, and inside ordinary code.

use std::iter::repeat_n;
use std::sync::Mutex;

use futures::future::join_all;
use futures::{FutureExt, StreamExt, stream};
use tokio::select;
use tokio::time::{Instant, sleep};
use weirgate::{Breaker, Limiter, Rate, Rejected, Retry, RetryBudget, TaskError};
use weirgate::{fan_out, hedge, timeout};

use crate::starts::{CALLS, most_in};
use crate::support::{ms, waiting};

fn one_a_second() -> Limiter {
    Limiter::builder(8, 64).rate(Rate::per_second(1)).build()
}

fn since(began: Instant) -> u64 {
    began.elapsed().as_millis() as u64
}

#[tokio::test(start_paused = true)]
async fn an_adaptive_limit_keeps_the_rate_and_uses_it() {
    for call in CALLS {
        let limiter = Limiter::builder(4, 4_000).adaptive(1..=500);
        let limiter = limiter.rate(Rate::per_second(50).burst(1)).build();
        let starts = call.starts(repeat_n(limiter.request(), 2_000), 30).await;
        assert_eq!(most_in(&starts, 1_000), 50);
        assert!(starts[1_999] < 41_200, "{}", starts[1_999]);
        // Waiting for the rate is no reason for more slots.
        assert!(limiter.stats().limit <= 8, "{:?}", limiter.stats());
    }
}

#[tokio::test(start_paused = true)]
async fn an_adaptive_limit_does_not_grow_for_work_that_its_key_holds() {
    for call in CALLS {
        let limiter = Limiter::builder(8, 4_000).adaptive(1..=500);
        let limiter = limiter.key_limit(2).build();
        let starts = call
            .starts(repeat_n(limiter.request().key(1), 2_000), 30)
            .await;
        assert_eq!(most_in(&starts, 30), 2);
        assert!(starts[1_999] < 33_000, "{}", starts[1_999]);
        assert!(limiter.stats().limit <= 16, "{:?}", limiter.stats());
    }
}

#[tokio::test(start_paused = true)]
async fn a_close_ends_each_wait_for_a_quota_at_once() {
    let limiter = Limiter::builder(8, 1).key_rate(Rate::per_hour(1)).build();
    drop(limiter.request().key(1).try_acquire().unwrap());
    limiter.pause_key(2, ms(60_000));
    let waiters = [1, 2].map(|key| waiting(limiter.request().key(key).wait_for_room().acquire()));
    limiter.close();
    for waiter in waiters {
        assert_eq!(waiter.output().unwrap_err(), Rejected::Cancelled);
    }
    assert_eq!(
        limiter.request().key(1).try_acquire().unwrap_err(),
        Rejected::Closed
    );
    assert!(!limiter.stats().throttled);
}

#[tokio::test(start_paused = true)]
async fn a_shutdown_keeps_the_rate_for_half_its_grace_and_cancels_the_rest() {
    let (limiter, began) = (one_a_second(), Instant::now());
    let jobs = [(); 4].map(|()| limiter.submit(async move { since(began) }));
    limiter.shutdown(ms(5_000)).await;
    assert_eq!(since(began), 2_500);
    let cancelled = Err(TaskError::Rejected(Rejected::Cancelled));
    assert_eq!(
        join_all(jobs).await,
        [Ok(0), Ok(1_000), Ok(2_000), cancelled]
    );
}

#[tokio::test(start_paused = true)]
async fn waits_that_a_timeout_or_a_select_ends_spend_nothing_and_open_no_breaker() {
    let limiter = Limiter::builder(8, 64).rate(Rate::per_second(1));
    let limiter = limiter.breaker(Breaker::new().failures(0.0, 1)).build();
    let began = Instant::now();
    limiter.run(async {}).await.unwrap();
    assert!(timeout(ms(300), limiter.run(async {})).await.is_err());
    select! {
        _ = limiter.submit(async {}) => unreachable!(),
        () = sleep(ms(300)) => {}
    }
    // This one is given its slot in the instant that its time is up.
    assert!(timeout(ms(400), limiter.run(sleep(ms(1)))).await.is_err());
    assert_eq!(limiter.run(async { since(began) }).await, Ok(1_000));
}

#[tokio::test(start_paused = true)]
async fn calls_that_a_busy_consumer_polls_late_do_not_crowd_together() {
    let limiter = Limiter::builder(8, 64).rate(Rate::per_second(2)).build();
    let began = Instant::now();
    let calls = stream::iter(0..20).map(|_| limiter.run(async { since(began) }));
    let consume = async |(index, start): (usize, Result<u64, Rejected>)| {
        sleep(ms(if index % 5 == 0 { 3_300 } else { 0 })).await;
        start.unwrap()
    };
    let starts: Vec<_> = calls.buffered(8).enumerate().then(consume).collect().await;
    assert_eq!(most_in(&starts, 1_000), 2, "{starts:?}");
}

#[tokio::test(start_paused = true)]
async fn retries_and_hedges_wait_their_turn() {
    let (limiter, began) = (one_a_second(), Instant::now());
    let (budget, starts) = (RetryBudget::unlimited(), Mutex::new(Vec::new()));
    let call = |takes| {
        limiter
            .run(async {
                starts.lock().unwrap().push(since(began));
            })
            .then(move |_| sleep(ms(takes)))
    };
    let retry = Retry::new([ms(10); 2], &budget);
    _ = retry.run(|| call(0).map(Err::<(), ()>)).await;
    // The hedge is still queued when the first try ends, and spends nothing.
    _ = hedge(ms(1_100), &budget, || call(500).map(Ok::<(), ()>)).await;
    call(0).await;
    assert_eq!(*starts.lock().unwrap(), [0, 1_000, 2_000, 3_000, 4_000]);
}

#[tokio::test(start_paused = true)]
async fn a_fan_out_wider_than_the_queue_waits_for_room_and_uses_each_keys_rate() {
    let limiter = Limiter::builder(4, 2).key_rate(Rate::per_second(2)).build();
    let began = Instant::now();
    let call = |n: usize| {
        let request = limiter.request().key(n % 3).wait_for_room();
        request.run(async move { since(began) })
    };
    let starts: Vec<_> = fan_out(0..30, 16, call).collect().await;
    assert_eq!(starts, Vec::from_iter((0..30).map(|n| Ok(n / 6 * 1_000))));
}
