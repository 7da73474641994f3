//! Only the owner of a deadline acts on it.

use std::future::{pending, ready};
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt, stream};
use tokio::sync::oneshot;
use tokio::task::{LocalSet, yield_now};
use tokio::time::{Instant, sleep};
use weirgate::{
    DeadlineExceeded, FlowExt, Limiter, Pool, Rejected, Retry, RetryBudget, TaskGroup, context,
    scope, timeout, timeout_at,
};

use crate::support::*;
use crate::ways::{CALLS, Done, WAYS, ends};

/// Fails once, and is tried again after 100 ms.
async fn retried_once() -> Result<u32, u32> {
    let (budget, mut tries) = (RetryBudget::new(1.0, 10), 0);
    let call = || {
        tries += 1;
        ready(if tries == 1 { Err(tries) } else { Ok(tries) })
    };
    Retry::new([ms(100)], &budget).run(call).await
}

#[test]
fn a_timeout_on_one_read_does_not_refuse_the_calls_behind_it() {
    on_paused_clock(async {
        for call in CALLS {
            // With 300, each read ends at the very moment that a slot is handed on.
            for patience in [1_000, 300, 70] {
                let limiter = Limiter::new(1, 64);
                let work = |_| call.on(limiter.clone(), async { sleep(ms(300)).await });
                let mut calls = stream::iter(0..10).map(work).buffer_unordered(10);
                let mut results = Vec::new();
                while results.len() < 10 {
                    results.extend(timeout(ms(patience), calls.next()).await);
                }
                assert_eq!(results, [Some(Ok(())); 10], "{call:?}");
            }
        }
    });
}

#[test]
fn a_timeout_used_as_a_progress_tick_leaves_no_deadline_in_a_scope() {
    on_paused_clock(async {
        for (way, call) in WAYS
            .into_iter()
            .flat_map(|way| CALLS.map(|call| (way, call)))
        {
            let limiter = Limiter::new(1, 8);
            limiter.submit(sleep(ms(4_500))).detach();
            let mut job = pin!(scope(async |s| {
                way.start(&s, async move {
                    sleep(ms(2_500)).await;
                    call.on(limiter, async {}).await.map_err(|_| "refused")
                });
                Ok(())
            }));
            let mut ticks = 0;
            let done = loop {
                match timeout(ms(1_000), &mut job).await {
                    Ok(done) => break done,
                    Err(DeadlineExceeded) => ticks += 1,
                }
            };
            assert_eq!((done, ticks), (Ok(()), 4), "{way:?} {call:?}");
        }
    });
}

#[test]
fn a_timeout_on_one_read_does_not_stop_the_retries_of_a_map() {
    on_paused_clock(async {
        let items = || stream::iter(0..100);
        for mut map in [
            items().map_concurrent(16, |_| retried_once()).boxed(),
            items()
                .map_per_key(16, |n| n % 7, |_| retried_once())
                .boxed(),
        ] {
            let mut results = Vec::new();
            while results.len() < 100 {
                results.extend(timeout(ms(50), map.next()).await);
            }
            assert_eq!(results, [Some(Ok(2)); 100]);
        }
    });
}

#[test]
fn jobs_that_are_detached_past_the_callers_deadline_all_run() {
    const JOBS: usize = 20_000;
    on_both_runtimes!(async {
        let (limiter, ran) = (Limiter::new(2, JOBS), Arc::new(AtomicUsize::new(0)));
        let hand_in = async {
            for _ in 0..JOBS {
                let ran = ran.clone();
                limiter
                    .submit(async move { ran.fetch_add(1, SeqCst) })
                    .detach();
            }
        };
        assert_eq!(timeout_at(Instant::now(), hand_in).await, Ok(()));
        limiter.idle().await;
        assert_eq!(ran.load(SeqCst), JOBS);
    });
}

#[test]
fn a_job_that_waits_behind_a_passed_deadline_goes_on_once_its_timeout_is_dropped() {
    on_both_runtimes!(async {
        for call in CALLS {
            let (jobs, (sender, result)) = (Limiter::new(1, 0), oneshot::channel());
            let started = Probe::default();
            let inner = started.watch(call.on(Limiter::new(1, 0), async {}));
            let mut job = None;
            let unpolled = waiting(timeout(ms(50), async {
                let late = async move {
                    sleep(ms(52)).await;
                    sender.send(inner.await)
                };
                job = Some(jobs.submit(late));
                pending::<()>().await;
            }));
            until(|| started.was_started()).await;
            drop(unpolled);
            assert_eq!(job.unwrap().await, Ok(Ok(())));
            assert_eq!(result.await, Ok(Ok(())));
        }
    });
}

#[test]
fn a_wait_that_outlasts_a_timeout_gives_the_timeouts_error() {
    on_both_runtimes!(async {
        let limiter = Limiter::new(1, 8);
        let _held = limiter.try_acquire().unwrap();
        for call in CALLS {
            let late = timeout(ms(5), call.on(limiter.clone(), async {}));
            assert_eq!(late.await, Err(DeadlineExceeded), "{call:?}");
        }
        let submitted = timeout(ms(5), async { limiter.submit(async {}).await });
        assert_eq!(submitted.await, Err(DeadlineExceeded));
        let stats = limiter.stats();
        assert_eq!((stats.queued, stats.totals.timed_out), (0, 0));

        let (pool, (_keep, gate)) = (Pool::blocking(1, 8), std::sync::mpsc::channel::<()>());
        pool.submit(move || gate.recv()).detach();
        assert_eq!(timeout(ms(5), pool.run(|| ())).await, Err(DeadlineExceeded));
        assert_eq!(pool.stats().queued, 0);
    });
}

#[test]
fn work_does_not_start_past_the_deadline_though_a_slot_is_free() {
    on_both_runtimes!(async {
        let (limiter, pool) = (Limiter::new(1, 8), Pool::blocking(1, 8));
        for call in CALLS {
            let probe = Probe::default();
            let late = call.on(limiter.clone(), probe.watch(async {}));
            assert_eq!(
                timeout_at(Instant::now(), late).await,
                Err(DeadlineExceeded)
            );
            assert!(!probe.was_started(), "{call:?}");
        }
        let late = timeout_at(Instant::now(), pool.run(|| ()));
        assert_eq!(late.await, Err(DeadlineExceeded));
        assert_eq!(pool.stats(), Pool::blocking(1, 8).stats());
    });
}

#[test]
fn a_blocking_wait_ends_itself_at_the_deadline() {
    on_both_runtimes!(async {
        let (limiter, pool) = (Limiter::new(1, 8), Pool::blocking(1, 0));
        let (_held, (sender, result)) = (limiter.try_acquire().unwrap(), oneshot::channel());
        let job = pool.run(move || _ = sender.send(limiter.blocking_acquire().map(drop)));
        // The timeout is not polled again, so its deadline stands however late the job starts.
        let _unpolled = waiting(timeout(ms(200), job));
        assert_eq!(result.await, Ok(Err(Rejected::TimedOut)));
    });
}

#[test]
fn a_child_can_roll_back_through_a_limiter_in_the_grace() {
    on_paused_clock(async {
        for (way, call) in WAYS
            .into_iter()
            .flat_map(|way| CALLS.map(|call| (way, call)))
        {
            let (limiter, probe, start) = (Limiter::new(1, 8), Probe::default(), Instant::now());
            limiter.submit(sleep(ms(200))).detach();
            let rollback = call.on(limiter, probe.watch(async {}));
            let work = scope(async |s| {
                way.start(&s, async move {
                    context::cancelled().await;
                    assert_eq!(context::deadline(), Some(start + ms(1_050)));
                    rollback.await.map_err(|_| "refused")
                });
                Done::Ok(())
            });
            assert_eq!(
                work.grace(ms(1_000)).timeout(ms(50)).await,
                Err(DeadlineExceeded)
            );
            assert!(probe.was_started(), "{way:?} {call:?}");
        }
    });
}

#[test]
fn a_flush_in_a_drain_is_retried() {
    on_paused_clock(async {
        let group = TaskGroup::new();
        let flush = group.spawn(context::cancelled().then(|()| retried_once()));
        assert!(group.shutdown(ms(10_000)).await.is_clean());
        assert_eq!(flush.await, Ok(Ok(2)));
    });
}

#[test]
fn reading_the_deadline_costs_the_same_at_any_depth() {
    fn nest(limiter: Limiter, depth: usize, end: Instant) -> BoxFuture<'static, usize> {
        Box::pin(async move {
            // A walk to the root for each read would take four billion steps.
            assert!((0..80).all(|_| context::deadline() == Some(end)));
            match depth {
                0 => 0,
                _ => {
                    limiter
                        .submit(nest(limiter.clone(), depth - 1, end))
                        .await
                        .unwrap()
                        + 1
                }
            }
        })
    }
    on_both_runtimes!(async {
        let end = Instant::now() + ms(3_600_000);
        let nested = nest(Limiter::new(usize::MAX, 0), 10_000, end);
        assert_eq!(timeout_at(end, nested).await, Ok(10_000));
    });
}

#[test]
fn a_shared_call_outlives_the_reader_whose_deadline_had_passed() {
    on_both_runtimes!(async {
        for call in CALLS {
            let shared = call.on(Limiter::new(1, 0), yield_now()).boxed().shared();
            let late = timeout_at(Instant::now(), shared.clone());
            assert_eq!(late.await, Err(DeadlineExceeded));
            assert_eq!(tokio::spawn(shared).await.unwrap(), Ok(()));
        }
    });
}

#[test]
fn a_call_that_was_late_goes_on_in_another_runtime() {
    without_hanging("two runtimes", || {
        for call in CALLS {
            let mut calls = stream::FuturesUnordered::new();
            calls.push(call.on(Limiter::new(1, 0), async {}));
            let late = timeout_at(Instant::now(), calls.next());
            let late = LocalSet::new().block_on(&current_thread(), late);
            assert_eq!(late, Err(DeadlineExceeded));
            assert_eq!(multi_thread().block_on(calls.next()), Some(Ok(())));
        }
    });
}

#[test]
fn a_busy_consumer_does_not_freeze_a_submitted_job_behind_its_deadline() {
    on_paused_clock(async {
        let (jobs, db) = (Limiter::new(1, 8), Limiter::new(8, 8));
        let item = |work| {
            let (jobs, db) = (jobs.clone(), db.clone());
            timeout(ms(100), async move {
                jobs.submit(async move {
                    sleep(ms(work)).await;
                    db.run(async {}).await
                })
                .await
            })
        };
        let mut results = stream::iter([10, 150]).map(item).buffered(2);
        while results.next().await.is_some() {
            assert_eq!(ends(jobs.run(async {})).await, Ok(()));
        }
    });
}

#[test]
fn a_blocking_bridge_past_the_deadline_ends() {
    run_guarded("multi", multi_thread, async {
        let (limiter, (done, ended)) = (Limiter::new(1, 0), std::sync::mpsc::channel());
        let handle = tokio::runtime::Handle::current();
        _ = timeout(ms(5), async {
            tokio::task::block_in_place(|| {
                std::thread::sleep(ms(20));
                // Tokio's timeout is only here to report the hang.
                let run = async { tokio::time::timeout(ms(30_000), limiter.run(async {})).await };
                done.send(handle.block_on(run).is_ok()).unwrap();
            })
        })
        .await;
        assert!(ended.recv().unwrap(), "hung");
    });
}
