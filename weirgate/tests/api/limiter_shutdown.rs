//! Every way for a limiter to end: `close`, `idle`, `shutdown`, a drop, and the end of its runtime.

use std::future::pending;
use std::thread;
use std::time::Duration;

use futures::FutureExt;
use futures::future::join_all;
use tokio::task::yield_now;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;
use weirgate::{Drained, Limiter, Rejected, TaskError};

use crate::limiter::load;
use crate::support::*;

/// Finished, cancelled, aborted and abandoned.
fn counts(drained: &Drained) -> [u64; 4] {
    [
        drained.finished,
        drained.cancelled,
        drained.aborted,
        drained.abandoned,
    ]
}

async fn work(millis: u64) {
    sleep(ms(millis)).await;
}

#[test]
fn close_cancels_the_queue_refuses_new_work_and_leaves_running_work_alone() {
    on_both_runtimes!(async {
        let limiter = Limiter::new(2, 10);
        let gate = CancellationToken::new();
        let running = [(); 2].map(|()| limiter.submit(gate.clone().cancelled_owned()));
        let probe = Probe::default();
        let queued = [(); 2].map(|()| limiter.submit(probe.watch(async {})));
        let queued_run = waiting(limiter.run(probe.watch(async {})));

        limiter.close();
        limiter.close();
        assert_eq!(load(&limiter), (2, 0));
        assert_eq!(queued_run.output(), Err(Rejected::Cancelled));
        for task in queued {
            assert_eq!(task.await, Err(TaskError::Rejected(Rejected::Cancelled)));
        }
        assert_eq!(
            limiter.submit(async {}).await,
            Err(TaskError::Rejected(Rejected::Closed))
        );

        gate.cancel();
        assert_eq!(join_all(running).await, [Ok(()), Ok(())]);
        assert!(!probe.was_started());
        assert_eq!(limiter.run(async {}).await, Err(Rejected::Closed));
        assert_eq!(limiter.try_acquire().err(), Some(Rejected::Closed));
        let stats = limiter.stats();
        assert!(stats.closed);
        assert_eq!(
            (
                stats.totals.completed,
                stats.totals.cancelled,
                stats.totals.closed
            ),
            (2, 3, 3)
        );
    });
}

#[test]
fn idle_wakes_every_watcher_once_nothing_is_running_or_queued() {
    let limiter = Limiter::new(1, 1);
    assert!(by_hand(limiter.idle()).poll().is_ready());
    let first = limiter.try_acquire().unwrap();
    let second = waiting(limiter.acquire());
    let mut watchers = [(); 2].map(|()| waiting(limiter.idle()));

    drop(first);
    assert!(watchers.iter_mut().all(|idle| idle.poll().is_pending()));
    drop(second);
    watchers.into_iter().for_each(ByHand::output);
}

#[test]
fn shutdown_returns_as_soon_as_the_work_is_done() {
    for grace in [ms(1_000), Duration::MAX] {
        on_paused_clock(async move {
            let limiter = Limiter::new(1, 2);
            let tasks = [(); 3].map(|()| limiter.submit(work(100)));
            let start = Instant::now();
            let (drained, late) = tokio::join!(limiter.shutdown(grace), async {
                work(1).await;
                limiter.run(async {}).await
            });

            assert_eq!(start.elapsed(), ms(300));
            assert_eq!(counts(&drained), [3, 0, 0, 0]);
            assert_eq!((drained.drain_time, drained.cancel_time), (ms(300), ms(0)));
            assert_eq!(late, Err(Rejected::Closed));
            assert!(join_all(tasks).await.iter().all(Result::is_ok));
        });
    }
}

#[test]
fn shutdown_serves_the_queue_for_half_the_grace() {
    on_paused_clock(async {
        let limiter = Limiter::new(1, 4);
        let start = Instant::now();
        let tasks = [(); 5].map(|()| {
            limiter
                .submit(work(200))
                .map(|outcome| (outcome, start.elapsed()))
        });
        let (drained, ends) = tokio::join!(limiter.shutdown(ms(1_000)), join_all(tasks));

        let done = |at| (Ok(()), ms(at));
        let cancelled = |at| (Err(TaskError::Rejected(Rejected::Cancelled)), ms(at));
        assert_eq!(
            ends,
            [
                done(200),
                done(400),
                done(600),
                cancelled(500),
                cancelled(500)
            ]
        );
        assert_eq!(counts(&drained), [3, 2, 0, 0]);
        assert_eq!(start.elapsed(), ms(600));
    });
}

#[test]
fn close_before_shutdown_drains_running_work_only() {
    on_paused_clock(async {
        let limiter = Limiter::new(1, 1);
        let [running, queued] = [(); 2].map(|()| limiter.submit(work(100)));
        limiter.close();
        assert_eq!(limiter.shutdown(ms(1_000)).await.finished, 1);
        assert_eq!(running.await, Ok(()));
        assert_eq!(queued.await, Err(TaskError::Rejected(Rejected::Cancelled)));
    });
}

#[test]
fn the_end_of_the_grace_aborts_submitted_work_and_revokes_permits() {
    on_paused_clock(async {
        let limiter = Limiter::new(4, 0);
        limiter.run(async {}).await.unwrap();
        let permit = limiter.try_acquire().unwrap();
        let _quick = limiter.submit(work(900));
        let held = limiter.submit(pending::<()>());
        let detached = Probe::default();
        limiter.submit(detached.watch(pending::<()>())).detach();

        let start = Instant::now();
        let revoked = permit.revoked().map(|()| start.elapsed());
        let (drained, revoked_at) = tokio::join!(limiter.shutdown(ms(1_000)), revoked);
        assert_eq!(revoked_at, ms(1_000));
        assert!(start.elapsed() <= ms(1_100), "a kept permit held it up");
        assert_eq!(counts(&drained), [1, 0, 2, 1]);
        assert!(detached.was_dropped());
        assert_eq!(held.await, Err(TaskError::Aborted));

        assert!(by_hand(permit.revoked()).poll().is_ready());
        drop(permit);
        assert_eq!(load(&limiter), (0, 0));
    });
}

#[test]
fn shutdown_returns_once_a_revoked_permit_is_back() {
    on_paused_clock(async {
        let limiter = Limiter::new(1, 0);
        let permit = limiter.try_acquire().unwrap();
        tokio::spawn(async move { permit.revoked().await });
        let start = Instant::now();
        assert_eq!(counts(&limiter.shutdown(ms(1_000)).await), [0, 0, 0, 1]);
        assert_eq!((load(&limiter), start.elapsed()), ((0, 0), ms(1_000)));
    });
}

#[test]
fn a_shutdown_with_no_grace_accounts_for_all_the_work() {
    on_both_runtimes!(async {
        let limiter = Limiter::new(4, 3);
        let alive = Gauge::default();
        let _tasks = [(); 7].map(|()| limiter.submit(hold_forever(alive.enter())));
        let drained = limiter.shutdown(Duration::ZERO).await;
        assert_eq!(counts(&drained), [0, 3, 4, 0]);
        limiter.idle().await;
        assert_eq!(alive.now(), 0);
    });
}

#[test]
fn close_revokes_no_permit() {
    on_paused_clock(async {
        let limiter = Limiter::new(1, 0);
        let permit = limiter.try_acquire().unwrap();
        limiter.close();
        assert!(
            tokio::time::timeout(ms(60_000), permit.revoked())
                .await
                .is_err()
        );
    });
}

#[test]
fn shutdowns_may_overlap_and_repeat() {
    on_paused_clock(async {
        let limiter = Limiter::new(1, 0);
        let task = limiter.submit(pending::<()>());
        let start = Instant::now();
        tokio::join!(limiter.shutdown(ms(100)), limiter.shutdown(Duration::MAX));
        assert_eq!(counts(&limiter.shutdown(ms(100)).await), [0; 4]);
        assert_eq!(start.elapsed(), ms(100));
        assert_eq!(task.await, Err(TaskError::Aborted));
    });
}

#[test]
fn a_dropped_limiter_finishes_the_work_it_admitted() {
    on_both_runtimes!(async {
        let limiter = Limiter::new(1, 10);
        let permit = limiter.try_acquire().unwrap();
        let detached = Probe::default();
        limiter.submit(detached.watch(yield_now())).detach();
        let held = limiter.submit(async { 7 });

        drop(limiter);
        drop(permit);
        assert_eq!(held.await, Ok(7));
        assert!(detached.was_started());
    });
}

#[test]
fn a_runtime_that_ends_under_a_long_queue_fails_every_job() {
    for (runtime, started) in [current_thread, multi_thread]
        .into_iter()
        .flat_map(|r| [(r, false), (r, true)])
    {
        without_hanging("runtime shutdown", move || {
            let runtime = runtime();
            let limiter = Limiter::new(2, usize::MAX);
            let alive = Gauge::default();
            let tasks = runtime.block_on(async {
                let submit = |_| limiter.submit(hold_forever(alive.enter()));
                let tasks: Vec<_> = (0..100_000).map(submit).collect();
                if started {
                    yield_now().await;
                }
                tasks
            });

            drop(runtime);
            assert_eq!((alive.now(), load(&limiter)), (0, (0, 0)));
            for task in tasks {
                assert_eq!(task.now_or_never(), Some(Err(TaskError::Aborted)));
            }
            let next = current_thread().block_on(async { limiter.submit(async { 7 }).await });
            assert_eq!(next, Ok(7));
        });
    }
}

#[test]
fn jobs_queued_from_a_runtime_that_has_ended_fail_when_their_turn_comes() {
    without_hanging("runtime shutdown", || {
        let limiter = Limiter::new(1, usize::MAX);
        let permit = limiter.try_acquire().unwrap();
        let submit_all = async { Vec::from_iter((0..100_000).map(|_| limiter.submit(async {}))) };
        let tasks = current_thread().block_on(submit_all);
        let behind = waiting(limiter.acquire());

        thread::spawn(|| drop(permit)).join().unwrap();
        assert!(behind.output().is_ok());
        for task in tasks {
            assert_eq!(task.now_or_never(), Some(Err(TaskError::Aborted)));
        }
    });
}
