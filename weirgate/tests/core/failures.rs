//! Failures that nobody reads, and work that is started again.

use std::future::{pending, ready};
use std::iter::repeat;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use tokio::task::yield_now;
use tokio::time::{Instant, sleep};
use weirgate::{Limiter, Pool, Rejected, Shutdown, TaskError, TaskGroup};

use crate::support::*;
use crate::ways::Done;

async fn end_late(how: fn() -> Done) -> Done {
    sleep(ms(10)).await;
    how()
}

#[test]
fn a_drain_in_which_detached_work_panics_or_fails_is_not_clean() {
    on_paused_clock(async {
        let faults: [fn() -> Done; 2] = [|| panic!("on purpose"), || Err("failed")];
        for fault in faults {
            let (group, limiter) = (TaskGroup::new(), Limiter::new(1, 8));
            group.try_spawn(end_late(|| Ok(()))).detach();
            group.try_spawn(end_late(fault)).detach();
            limiter.try_submit(end_late(|| Ok(()))).detach();
            limiter.request().try_submit(end_late(fault)).detach();
            let both = tokio::join!(group.shutdown(ms(1_000)), limiter.shutdown(ms(1_000)));
            for drained in [both.0, both.1] {
                assert_eq!(
                    (drained.finished, drained.faulted, drained.is_clean()),
                    (2, 1, false)
                );
            }
        }
    });
}

#[test]
fn a_pool_job_that_panics_in_the_drain_is_faulted() {
    on_both_runtimes!(async {
        let (pool, (go, gate)) = (Pool::blocking(1, 0), std::sync::mpsc::channel::<()>());
        pool.submit(move || gate.recv().expect("on purpose"))
            .detach();
        let mut drain = Box::pin(pool.shutdown(ms(10_000)));
        assert!(futures::poll!(&mut drain).is_pending());
        drop(go);
        assert_eq!(drain.await.faulted, 1);
    });
}

#[test]
fn an_error_that_is_read_leaves_the_drain_clean() {
    on_paused_clock(async {
        let group = TaskGroup::new();
        let task = group.try_spawn(end_late(|| Err("failed")));
        let (drained, read) = tokio::join!(group.shutdown(ms(1_000)), task);
        assert_eq!((drained.is_clean(), read), (true, Ok(Err("failed"))));
    });
}

#[test]
fn a_fault_in_a_step_shows_in_the_shutdowns_report() {
    on_paused_clock(async {
        let (shutdown, group) = (Shutdown::new(), TaskGroup::new());
        shutdown.register("workers", group.clone()).unwrap();
        group.try_spawn(end_late(|| Err("failed"))).detach();
        let report = shutdown.run().await;
        assert_eq!(report.steps()[0].drained.unwrap().faulted, 1);
        assert!(!report.is_clean());
    });
}

#[test]
fn only_the_try_calls_count_an_error_as_a_failure() {
    on_both_runtimes!(async {
        let (limiter, group) = (Limiter::new(8, 0), TaskGroup::new());
        let fail = || ready(Done::Err("failed"));
        for task in [
            limiter.submit(fail()),
            limiter.try_submit(fail()),
            limiter.request().try_submit(fail()),
            group.spawn(fail()),
            group.try_spawn(fail()),
            group.supervise("once", [], fail),
        ] {
            assert_eq!(task.await, Ok(Err("failed")));
        }
        for totals in [limiter.stats().totals, group.stats().totals] {
            assert_eq!((totals.completed, totals.failed), (1, 2));
        }
    });
}

#[test]
fn every_caller_of_idle_is_woken_and_the_group_stays_open() {
    on_both_runtimes!(async {
        let group = TaskGroup::new();
        for round in 1..=200 {
            group.spawn(yield_now()).detach();
            let idlers = [(); 3].map(|()| {
                let group = group.clone();
                tokio::spawn(async move { group.idle().await })
            });
            futures::future::try_join_all(idlers).await.unwrap();
            assert_eq!(group.stats().totals.completed, round);
        }
    });
}

#[test]
fn a_caller_of_idle_that_leaves_does_not_strand_the_others() {
    on_paused_clock(async {
        let group = TaskGroup::new();
        group.spawn(sleep(ms(100))).detach();
        let (first, second) = (waiting(group.idle()), waiting(group.idle()));
        drop(second);
        sleep(ms(200)).await;
        first.output();
        assert_eq!(group.stats().active, 0);
    });
}

/// When each run of work that always fails began. The nth run lasts `lasts[n]` ms, or none.
async fn starts(
    delays: impl IntoIterator<Item = Duration, IntoIter: Send + 'static>,
    lasts: &'static [u64],
) -> Vec<u128> {
    let (starts, zero) = (Arc::new(Mutex::new(Vec::new())), Instant::now());
    let (group, log, mut lasts) = (TaskGroup::new(), starts.clone(), lasts.iter());
    let task = group.supervise("worker", delays, move || {
        log.lock().unwrap().push(zero.elapsed().as_millis());
        let run = sleep(ms(*lasts.next().unwrap_or(&0)));
        async {
            run.await;
            Done::Err("failed")
        }
    });
    assert_eq!(task.await, Ok(Err("failed")));
    starts.lock().unwrap().clone()
}

#[test]
fn supervised_work_that_keeps_failing_backs_off_and_gives_up() {
    on_paused_clock(async {
        assert_eq!(starts([10, 50].map(ms), &[]).await, [0, 10, 60]);
        let backoff = ExponentialBuilder::new().build();
        assert_eq!(starts(backoff, &[]).await, [0, 1_000, 3_000, 7_000]);
    });
}

#[test]
fn a_run_of_a_minute_resets_the_delays_and_a_shorter_one_does_not() {
    on_paused_clock(async {
        let delays = [10, 50].map(ms);
        assert_eq!(starts(delays, &[0, 0, 59_999]).await, [0, 10, 60]);
        assert_eq!(
            starts(delays, &[0, 0, 60_000]).await,
            [0, 10, 60, 60_070, 60_120]
        );
        assert_eq!(starts([ms(60_000)], &[]).await, [0, 60_000]);
    });
}

#[test]
fn supervised_work_is_started_again_after_a_panic() {
    on_both_runtimes!(async {
        let (group, mut runs) = (TaskGroup::new(), 0);
        let recovers = group.supervise("worker", [ms(0); 2], move || {
            runs += 1;
            assert!(runs > 1, "in the closure");
            async move {
                assert!(runs > 2, "in the future");
                Ok::<_, &str>(runs)
            }
        });
        assert_eq!(recovers.await, Ok(Ok(3)));
        let never = group.supervise("worker", [ms(0)], || end_late(|| panic!("always")));
        assert!(matches!(never.await, Err(TaskError::Panicked(it)) if it.message() == "always"));
    });
}

#[test]
fn a_shutdown_ends_supervised_work_in_a_delay_of_any_length() {
    on_both_runtimes!(async {
        for delay in [Duration::ZERO, ms(3_600_000), Duration::MAX] {
            let group = TaskGroup::new();
            let task = group.supervise("worker", repeat(delay), || ready(Done::Err("failed")));
            sleep(ms(2)).await;
            assert_eq!(group.shutdown(Duration::MAX).await.finished, 1);
            assert_eq!(task.await, Ok(Err("failed")));
            let refused = group.supervise("late", [], pending::<Done>);
            assert_eq!(refused.await, Err(Rejected::Closed.into()));
        }
    });
}
