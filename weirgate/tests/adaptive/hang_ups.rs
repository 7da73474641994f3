//! Callers that drop their calls, on a backend that is healthy and on one that hangs.

use std::sync::atomic::Ordering::Relaxed;

use tokio::time::sleep;
use weirgate::Limiter;

use crate::callers::{Backend, Way, call, callers, ms};

#[tokio::test(start_paused = true)]
async fn callers_that_hang_up_on_a_healthy_backend_cost_the_others_nothing() {
    for way in [Way::Run, Way::Submit] {
        for (impatient, patience) in [(30, 45), (30, 49), (30, 10), (80, 30)] {
            let limiter = Limiter::builder(20, 200).adaptive(1..=500).build();
            let backend = Backend::new(50);
            let theirs = backend.clone();
            let call = move || call(limiter.clone(), theirs.clone(), way, 1);
            let _patient = callers(20, call.clone());
            let _others = callers(impatient, move || {
                tokio::time::timeout(ms(patience), call())
            });
            sleep(ms(15_000)).await;
            let successes = backend.successes_in(10).await;
            assert!(
                successes > 3880,
                "{way:?}, {impatient} leave at {patience}: {successes} of 4000"
            );
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_backend_that_hangs_cuts_the_limit_under_either_timeout() {
    for (way, is_tokios) in [(Way::Run, true), (Way::Run, false), (Way::Submit, true)] {
        for patience in [45, 500] {
            let limiter = Limiter::builder(50, 200).adaptive(1..=500).build();
            let backend = Backend::new(50);
            let (ours, theirs) = (limiter.clone(), backend.clone());
            let timed = move |patience| {
                let call = call(ours.clone(), theirs.clone(), way, 1);
                async move {
                    match is_tokios {
                        true => _ = tokio::time::timeout(ms(patience), call).await,
                        false => _ = weirgate::timeout(ms(patience), call).await,
                    }
                }
            };
            let other = timed.clone();
            let _patient = callers(20, move || timed(500));
            let _others = callers(20, move || other(patience));
            sleep(ms(3000)).await;
            backend.millis.store(3_600_000, Relaxed);
            let mut lowest = usize::MAX;
            for _ in 0..100 {
                sleep(ms(100)).await;
                lowest = lowest.min(limiter.stats().limit);
            }
            assert!(lowest < 30, "{way:?}, {patience} ms: {lowest}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_stream_that_has_just_ended_does_not_pass_timeouts_off_as_hang_ups() {
    let limiter = Limiter::builder(20, 200).adaptive(1..=500).build();
    limiter.run(sleep(ms(600_000))).await.unwrap();
    let (ours, backend) = (limiter.clone(), Backend::new(3_600_000));
    let call = move || call(ours.clone(), backend.clone(), Way::Run, 1);
    let _callers = callers(20, move || tokio::time::timeout(ms(500), call()));
    sleep(ms(12_000)).await;
    assert!(limiter.stats().limit < 20);
}
