//! Admission, order, permits and statistics.

use std::future::pending;
use std::sync::{Arc, Mutex};

use futures::FutureExt;
use futures::future::join_all;
use tokio::task::yield_now;
use weirgate::{Limiter, Rejected, TaskError};

use crate::support::*;

/// The numbers of active and of queued calls.
pub fn load(limiter: &Limiter) -> (usize, usize) {
    let stats = limiter.stats();
    (stats.active, stats.queued)
}

#[test]
fn exactly_limit_plus_queue_jobs_are_admitted() {
    on_both_runtimes!(async {
        let limiter = Limiter::new(10, 10);
        let admitted: Vec<_> = (0..20).map(|_| limiter.submit(pending::<()>())).collect();
        let probe = Probe::default();
        let refused = limiter.submit(probe.watch(async {}));

        assert!(admitted.iter().all(|task| !task.is_finished()));
        assert!(refused.is_finished());
        assert_eq!(refused.await, Err(TaskError::Rejected(Rejected::Full)));
        assert!(probe.was_dropped() && !probe.was_started());
        assert_eq!(limiter.run(async {}).await, Err(Rejected::Full));
        assert_eq!(limiter.acquire().await.err(), Some(Rejected::Full));
        assert_eq!(load(&limiter), (10, 10));
        assert_eq!(limiter.stats().totals.full, 3);
    });
}

#[test]
fn with_a_queue_of_zero_nothing_waits() {
    on_both_runtimes!(async {
        let limiter = Limiter::new(1, 0);
        let permit = limiter.acquire().await.unwrap();
        assert_eq!(limiter.run(async {}).await, Err(Rejected::Full));
        assert_eq!(
            limiter.submit(async {}).await,
            Err(TaskError::Rejected(Rejected::Full))
        );
        drop(permit);
        assert_eq!(limiter.run(async { 7 }).await, Ok(7));
    });
}

#[test]
#[should_panic(expected = "limit")]
fn a_limit_of_zero_panics() {
    let _ = Limiter::new(0, 1);
}

#[test]
#[should_panic(expected = "limit")]
fn a_limit_of_zero_panics_in_the_builder() {
    let _ = Limiter::builder(0, 1);
}

#[test]
fn a_limit_of_zero_pauses_until_the_next_is_set() {
    for builder in [
        Limiter::builder(2, 8),
        Limiter::builder(2, 8).adaptive(1..=9),
    ] {
        let limiter = builder.build();
        let running = limiter.try_acquire().unwrap();
        limiter.set_limit(0);
        let next = waiting(limiter.request().weight(9).acquire());
        drop(running);
        assert_eq!((limiter.stats().limit, load(&limiter)), (0, (0, 1)));
        limiter.set_limit(1);
        assert!(next.output().is_ok());
    }
}

#[test]
fn the_largest_bounds_are_kept_exactly() {
    on_both_runtimes!(async {
        let limiter = Limiter::new(usize::MAX, usize::MAX);
        let _permit = limiter.acquire().await.unwrap();
        assert_eq!(limiter.submit(async { 1 }).await, Ok(1));
        limiter.set_limit(1);
        let waiter = waiting(limiter.acquire());
        assert_eq!(limiter.stats().remaining_queue, usize::MAX - 1);

        limiter.set_limit(usize::MAX);
        let _second = waiter.output().unwrap();
        let stats = limiter.stats();
        assert_eq!(
            (stats.limit, stats.remaining_active),
            (usize::MAX, usize::MAX - 2)
        );
    });
}

#[test]
fn clones_share_one_limit_among_every_kind_of_call() {
    on_both_runtimes!(async {
        let limiter = Limiter::new(3, 32);
        let gauge = Gauge::default();
        let clients = (0..24).map(|client| {
            let (limiter, gauge) = (limiter.clone(), gauge.clone());
            tokio::spawn(async move {
                for _ in 0..100 {
                    let gauge = gauge.clone();
                    let job = async move {
                        let _running = gauge.enter();
                        until(|| gauge.peak() >= 3).await;
                        yield_now().await;
                    };
                    match client % 3 {
                        0 => limiter.run(job).await.unwrap(),
                        1 => limiter.submit(job).await.unwrap(),
                        _ => {
                            let _permit = limiter.acquire().await.unwrap();
                            job.await;
                        }
                    }
                }
            })
        });
        join_all(clients).await.into_iter().for_each(Result::unwrap);

        assert_eq!(gauge.peak(), 3);
        assert_eq!(load(&limiter), (0, 0));
        assert_eq!(limiter.stats().totals.completed, 2_400);
    });
}

#[test]
fn run_and_submit_share_one_queue_in_order_of_arrival() {
    on_both_runtimes!(async {
        let limiter = Limiter::new(1, 12);
        let order = Arc::new(Mutex::new(Vec::new()));
        let permit = limiter.try_acquire().unwrap();
        let mut calls = Vec::new();
        for i in 0..12 {
            let order = order.clone();
            let job = async move { order.lock().unwrap().push(i) };
            let mut call = match i % 3 {
                0 => limiter.run(job).map(Result::unwrap).boxed(),
                _ => limiter.submit(job).map(Result::unwrap).boxed(),
            };
            assert!(futures::poll!(&mut call).is_pending());
            calls.push(call);
        }
        assert!(order.lock().unwrap().is_empty());

        drop(permit);
        join_all(calls.into_iter().rev()).await;
        assert_eq!(*order.lock().unwrap(), Vec::from_iter(0..12));
    });
}

#[test]
fn a_call_joins_the_queue_when_it_is_first_polled() {
    let limiter = Limiter::new(1, 2);
    let permit = limiter.try_acquire().unwrap();
    let made_first = limiter.acquire();
    let made_second = limiter.run(async { 7 });
    assert_eq!(load(&limiter), (1, 0));

    let polled_first = waiting(made_second);
    let polled_second = waiting(made_first);
    drop(permit);
    assert!(!polled_second.is_woken());
    assert_eq!(polled_first.output(), Ok(7));
    assert!(polled_second.output().is_ok());
}

#[test]
fn a_holder_that_releases_and_asks_again_goes_behind_the_waiter() {
    let limiter = Limiter::new(1, 4);
    let a = limiter.try_acquire().unwrap();
    let b = waiting(limiter.acquire());

    drop(a);
    assert_eq!(limiter.try_acquire().err(), Some(Rejected::Full));
    let a = waiting(limiter.acquire());
    let b = b.output().unwrap();
    assert!(!a.is_woken());
    drop(b);
    assert!(a.output().is_ok());
}

#[test]
fn a_waiter_that_leaves_frees_its_place_at_once() {
    on_both_runtimes!(async {
        let limiter = Limiter::new(1, 1);
        let _permit = limiter.try_acquire().unwrap();
        drop(waiting(limiter.acquire()));
        assert_eq!(load(&limiter), (1, 0));
        drop(waiting(limiter.run(async {})));
        assert_eq!(load(&limiter), (1, 0));
        drop(limiter.submit(async {}));
        assert_eq!(load(&limiter), (1, 0));
        assert_eq!(limiter.stats().totals.withdrawn, 3);
    });
}

#[test]
fn the_newest_waker_is_the_one_woken() {
    let limiter = Limiter::new(1, 2);
    let permit = limiter.try_acquire().unwrap();
    let mut acquire = waiting(limiter.acquire());
    let mut run = waiting(limiter.run(async {}));
    let mut idle = waiting(limiter.idle());
    assert!(acquire.poll().is_pending() && run.poll().is_pending() && idle.poll().is_pending());

    drop(permit);
    drop(acquire.output().unwrap());
    assert_eq!(run.output(), Ok(()));
    idle.output();
}

#[test]
fn run_may_borrow() {
    on_both_runtimes!(async {
        let mut words = vec!["weir"];
        Limiter::new(1, 0)
            .run(async { words.push("gate") })
            .await
            .unwrap();
        assert_eq!(words, ["weir", "gate"]);
    });
}

#[test]
fn a_finished_run_holds_no_permit_though_its_future_is_kept() {
    let limiter = Limiter::new(1, 0);
    let mut run = by_hand(limiter.run(async {}));
    assert!(run.poll().is_ready());
    assert_eq!(load(&limiter), (0, 0));
}

#[test]
fn a_raised_limit_admits_waiters_at_once() {
    let limiter = Limiter::new(1, 3);
    let _permit = limiter.try_acquire().unwrap();
    let waiters = [(); 3].map(|()| waiting(limiter.acquire()));

    limiter.set_limit(3);
    assert_eq!(
        waiters.each_ref().map(ByHand::is_woken),
        [true, true, false]
    );
    assert_eq!(load(&limiter), (3, 1));
}

#[test]
fn a_cut_takes_hold_while_the_queue_is_never_empty() {
    on_both_runtimes!(async {
        let limiter = Limiter::new(8, 200);
        let after = Gauge::default();
        let job = |gauge: &Gauge| {
            let gauge = gauge.clone();
            async move {
                let _running = gauge.enter();
                yield_now().await;
            }
        };
        let blockers: Vec<_> = (0..8).map(|_| limiter.submit(pending::<()>())).collect();
        let queued: Vec<_> = (0..200).map(|_| limiter.submit(job(&after))).collect();

        limiter.set_limit(2);
        assert_eq!(limiter.stats().remaining_active, 0);
        drop(blockers);
        join_all(queued).await.into_iter().for_each(Result::unwrap);
        assert!(after.peak() <= 2, "{} ran at once", after.peak());
    });
}

#[test]
fn each_way_to_end_has_its_own_total() {
    on_both_runtimes!(async {
        let limiter = Limiter::new(1, 1);
        assert_eq!(
            limiter
                .run(async { Err::<(), _>("run does not look") })
                .await,
            Ok(Err("run does not look"))
        );
        assert_eq!(limiter.try_run(async { Ok::<_, ()>(1) }).await, Ok(Ok(1)));
        drop(limiter.acquire().await.unwrap());
        assert_eq!(limiter.try_run(async { Err::<(), _>(2) }).await, Ok(Err(2)));
        limiter.acquire().await.unwrap().fail();
        drop(waiting(limiter.run(pending::<()>())));

        let totals = limiter.stats().totals;
        assert_eq!((totals.completed, totals.failed, totals.aborted), (3, 2, 1));
        assert_eq!(load(&limiter), (0, 0));
    });
}

#[test]
fn stats_are_one_snapshot_under_load() {
    on_both_runtimes!(async {
        let limiter = Limiter::new(2, 3);
        let clients = [(); 8].map(|()| {
            let limiter = limiter.clone();
            tokio::spawn(async move {
                for _ in 0..2_000 {
                    _ = limiter.run(yield_now()).await;
                }
            })
        });
        until(|| {
            let stats = limiter.stats();
            assert_eq!(stats.active + stats.remaining_active, 2);
            assert_eq!(stats.queued + stats.remaining_queue, 3);
            assert!(stats.queued == 0 || stats.active == 2, "{stats:?}");
            clients.iter().all(|client| client.is_finished())
        })
        .await;
        let totals = limiter.stats().totals;
        assert_eq!(totals.completed + totals.full, 16_000);
    });
}
