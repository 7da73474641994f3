use std::future::pending;

use futures::FutureExt;
use futures::future::join_all;
use tokio::time::sleep;
use weirgate::{Breaker, Limiter, Rejected, Request, scope, timeout};

use crate::starts::{CALLS, Call};
use crate::support::ms;

fn guarded(limit: usize) -> Limiter {
    Limiter::builder(limit, 1_000)
        .breaker(Breaker::new())
        .build()
}

fn fail(request: Request<'_>, times: usize) {
    (0..times).for_each(|_| request.try_acquire().unwrap().fail());
}

fn is_open(request: Request<'_>) -> bool {
    request.try_acquire().map(|permit| permit.abort()) == Err(Rejected::Open)
}

async fn takes(millis: u64, succeeds: bool) -> bool {
    sleep(ms(millis)).await;
    succeeds
}

#[tokio::test(start_paused = true)]
async fn it_opens_at_half_of_the_last_twenty_and_refuses_the_queue() {
    for call in CALLS {
        let limiter = guarded(1);
        let calls = (0..30).map(|n| call.on(limiter.request(), takes(1, n < 20)));
        let results = join_all(calls).await;
        assert!(results.iter().all(Result::is_ok) && limiter.stats().breaker_open);
        assert_eq!(limiter.request().ready_in(), ms(5_000));

        let limiter = guarded(1);
        let results = join_all((0..12).map(|_| call.on(limiter.request(), takes(1, false)))).await;
        assert_eq!(
            results[9..],
            [Ok(()), Err(Rejected::Open), Err(Rejected::Open)]
        );
    }
}

#[tokio::test(start_paused = true)]
async fn of_a_crowd_at_the_end_of_the_open_time_one_is_the_trial_and_decides() {
    for call in CALLS {
        for succeeds in [false, true] {
            let limiter = guarded(200);
            fail(limiter.request(), 10);
            sleep(ms(4_999)).await;
            assert!(is_open(limiter.request()));
            sleep(ms(1)).await;
            let crowd =
                join_all((0..100).map(|_| call.on(limiter.request(), takes(50, succeeds)))).await;
            assert_eq!(
                crowd
                    .iter()
                    .filter(|it| **it == Err(Rejected::Open))
                    .count(),
                99
            );
            assert_eq!(is_open(limiter.request()), !succeeds);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_trial_whose_caller_leaves_is_followed_by_another_and_a_straggler_decides_nothing() {
    let limiter = guarded(8);
    let straggler = limiter.try_acquire().unwrap();
    fail(limiter.request(), 10);
    sleep(ms(5_000)).await;
    for call in [Call::Run, Call::Submit] {
        let trial = tokio::time::timeout(ms(10), call.on(limiter.request(), pending()));
        assert!(trial.await.is_err());
        sleep(ms(1)).await;
    }
    let trial = limiter.try_acquire().unwrap();
    drop(straggler);
    assert!(is_open(limiter.request()));
    drop(trial);
    assert!(!limiter.stats().breaker_open);
}

#[tokio::test(start_paused = true)]
async fn calls_that_a_deadline_drops_open_it_at_any_depth() {
    for call in CALLS {
        for way in [
            "a timeout",
            "a scope's deadline",
            "a task beneath a timeout",
        ] {
            let limiter = guarded(8);
            for _ in 0..10 {
                assert!(!is_open(limiter.request()));
                let limiter = limiter.clone();
                let hung = async move { call.on(limiter.request(), pending()).await };
                if way == "a timeout" {
                    _ = timeout(ms(100), hung).await;
                    continue;
                }
                let spawned = scope(async |s| s.spawn(hung).map(Ok::<_, Rejected>).await);
                match way {
                    "a scope's deadline" => _ = spawned.timeout(ms(100)).await,
                    _ => _ = timeout(ms(100), spawned).await,
                }
            }
            assert!(is_open(limiter.request()), "{call:?}, {way}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_keys_breaker_refuses_only_that_key_and_its_waiters_at_once() {
    let limiter = Limiter::builder(1, 8)
        .key_breaker(Breaker::new().failures(1.0, 2))
        .build();
    let (bad, good) = (limiter.request().key("bad"), limiter.request().key("good"));
    let last_straw = bad.try_acquire().unwrap();
    let (other, queued) = (good.submit(sleep(ms(1_000))), bad.submit(async {}));
    last_straw.fail();
    assert!(queued.is_finished() && is_open(bad));
    assert_eq!(
        (queued.await, other.await),
        (Err(Rejected::Open.into()), Ok(()))
    );
    assert!(!is_open(good) && !is_open(limiter.request()));
}
