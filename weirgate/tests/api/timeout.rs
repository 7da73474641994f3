//! `timeout`, its deadline, and its wait for the work that it cancelled.

use std::future::{pending, ready};
use std::thread;
use std::time::Duration;

use futures::future::BoxFuture;
use tokio::sync::oneshot;
use tokio::task::coop::consume_budget;
use tokio::time::{Instant, sleep};
use weirgate::{DeadlineExceeded, Limiter, TaskGroup, context, timeout, timeout_at};

use crate::support::{Gauge, hold_forever, ms, on_both_runtimes, on_drop, on_paused_clock, until};

/// Endless work, `depth` tasks deep, whose innermost level is slow to drop.
pub fn nest(alive: &Gauge, depth: usize) -> BoxFuture<'static, ()> {
    let (alive, guard) = (alive.clone(), alive.enter());
    Box::pin(async move {
        let _guard = guard;
        if depth == 1 {
            return hold_forever(on_drop(|| thread::sleep(ms(20)))).await;
        }
        let inner = nest(&alive, depth - 1);
        match depth % 4 {
            0 => _ = Limiter::new(1, 0).submit(inner).await,
            1 => _ = TaskGroup::new().spawn(timeout(ms(60_000), inner)).await,
            2 => _ = weirgate::race([Limiter::new(1, 0).submit(inner)]).await,
            _ => _ = weirgate::Deferred::new(inner).get().await,
        }
    })
}

#[test]
fn a_timeout_counts_from_its_first_poll() {
    on_paused_clock(async {
        let start = Instant::now();
        let limited = timeout(ms(100), pending::<()>());
        sleep(ms(500)).await;
        assert_eq!(limited.await, Err(DeadlineExceeded));
        assert_eq!(start.elapsed(), ms(600));
    });
}

#[test]
fn work_that_is_ready_when_the_time_runs_out_wins() {
    on_paused_clock(async {
        assert_eq!(timeout(ms(0), ready(7)).await, Ok(7));
        assert_eq!(timeout(ms(100), sleep(ms(100))).await, Ok(()));
    });
}

#[test]
fn an_inner_deadline_only_shortens_and_whoever_set_it_reports_it() {
    on_paused_clock(async {
        for (outer, inner, expected) in [
            (100, 500, Err(DeadlineExceeded)),
            (500, 100, Ok(Err(DeadlineExceeded))),
        ] {
            let end = Instant::now() + ms(100);
            let work = async {
                assert_eq!(context::deadline(), Some(end));
                pending::<()>().await
            };
            assert_eq!(timeout(ms(outer), timeout(ms(inner), work)).await, expected);
            assert_eq!((Instant::now(), context::deadline()), (end, None));
        }
    });
}

#[test]
fn the_longest_duration_and_the_last_instant_mean_never() {
    on_paused_clock(async {
        let work = || async {
            sleep(ms(10)).await;
            context::deadline()
        };
        assert_eq!(timeout(Duration::MAX, work()).await, Ok(None));

        let (mut last, mut step) = (Instant::now(), Duration::MAX);
        while !step.is_zero() {
            match last.checked_add(step) {
                Some(later) => last = later,
                None => step /= 2,
            }
        }
        assert_eq!(timeout_at(last, work()).await, Ok(None));
    });
}

#[test]
fn work_that_spends_every_budget_still_times_out() {
    on_both_runtimes!(async {
        let busy = async {
            loop {
                consume_budget().await;
            }
        };
        assert!(timeout(ms(5), busy).await.is_err());
    });
}

#[test]
fn a_loop_over_expired_timeouts_yields_to_its_neighbours() {
    on_paused_clock(async {
        let past = Instant::now();
        sleep(ms(10)).await;
        let neighbour = tokio::spawn(async {});
        for _ in 0..1_000 {
            assert!(timeout_at(past, pending::<()>()).await.is_err());
        }
        assert!(neighbour.is_finished());
    });
}

#[test]
fn a_detached_job_stays_in_the_queue_past_its_callers_deadline() {
    on_paused_clock(async {
        let limiter = Limiter::new(1, 1);
        let permit = limiter.try_acquire().unwrap();
        let (tell, ran) = oneshot::channel();
        let submit = async { limiter.submit(async { tell.send(()) }).detach() };
        timeout(ms(100), submit).await.unwrap();
        sleep(ms(500)).await;
        drop(permit);
        assert_eq!(ran.await, Ok(()));
    });
}

#[test]
fn a_timeout_that_expires_returns_when_work_at_any_depth_is_gone() {
    on_both_runtimes!(async {
        let alive = Gauge::default();
        let mut work = nest(&alive, 9);
        tokio::select! {
            () = &mut work => unreachable!(),
            () = until(|| alive.now() == 9) => {}
        }
        assert_eq!(timeout(ms(1), work).await, Err(DeadlineExceeded));
        assert_eq!(alive.now(), 0);
    });
}

#[test]
fn a_timeout_that_succeeds_also_waits_for_the_work_dropped_inside_it() {
    on_both_runtimes!(async {
        let alive = Gauge::default();
        let work = async {
            let _task = Limiter::new(1, 0).submit(nest(&alive, 9));
            until(|| alive.now() == 9).await;
        };
        assert_eq!(timeout(ms(60_000), work).await, Ok(()));
        assert_eq!(alive.now(), 0);
    });
}

#[test]
fn cancelling_a_task_returns_when_work_at_any_depth_is_gone() {
    on_both_runtimes!(async {
        let alive = Gauge::default();
        let task = Limiter::new(1, 0).submit(nest(&alive, 9));
        until(|| alive.now() == 9).await;
        assert_eq!(task.cancel().await, None);
        assert_eq!(alive.now(), 0);
    });
}
