//! Slots that are held for as long as the test lasts.

use std::future::pending;
use std::sync::atomic::Ordering::Relaxed;

use tokio::time::sleep;
use weirgate::{Limiter, Permit};

use crate::callers::{Backend, WAYS, call, callers, ms};

fn hold(limiter: &Limiter, count: usize) -> Vec<Permit> {
    (0..count).map(|_| limiter.try_acquire().unwrap()).collect()
}

#[tokio::test(start_paused = true)]
async fn calls_go_on_after_an_outage_beside_long_held_permits() {
    for way in WAYS {
        for (held, weight) in [(5, 1), (1, 1), (19, 1), (5, 4), (15, 30)] {
            let limiter = Limiter::builder(20, 200).adaptive(1..=500).build();
            let (backend, _held) = (Backend::new(50), hold(&limiter, held));
            backend.fails.store(true, Relaxed);
            let (ours, theirs) = (limiter.clone(), backend.clone());
            if weight > 20 - held {
                // The first heavy call has no outage to make room for it.
                sleep(ms(2000)).await;
            }
            let _callers = callers(10, move || call(ours.clone(), theirs.clone(), way, weight));
            sleep(ms(2000)).await;
            backend.fails.store(false, Relaxed);

            let case = format!("{way:?}, {held} held, weight {weight}");
            assert!(backend.successes_in(1).await >= 19, "{case}");
            sleep(ms(60_000)).await;
            let successes = backend.successes_in(5).await;
            assert!(successes > 850, "{case}: {successes} of 1000");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_probe_does_not_stop_calls_beside_long_running_jobs() {
    let limiter = Limiter::builder(20, 200).adaptive(1..=28).build();
    let _streams: Vec<_> = (0..18).map(|_| limiter.submit(pending::<()>())).collect();
    let backend = Backend::new(50);
    let (ours, theirs) = (limiter.clone(), backend.clone());
    let _callers = callers(10, move || call(ours.clone(), theirs.clone(), WAYS[1], 1));
    for _ in 0..60 {
        assert!(backend.successes_in(1).await >= 19);
    }
    assert!(backend.successes_in(5).await > 850);
}

#[tokio::test(start_paused = true)]
async fn a_limit_full_of_long_held_permits_lets_in_one_more_ever_more_seldom_within_its_range() {
    let limiter = Limiter::builder(5, 0).adaptive(1..=8).build();
    let (mut held, mut seconds) = (hold(&limiter, 5), Vec::new());
    for second in 0..100 {
        if let Ok(permit) = limiter.try_acquire() {
            held.push(permit);
            seconds.push(second);
        }
        sleep(ms(1000)).await;
    }
    assert_eq!(seconds, [2, 6, 14]);
}
