//! Time limits on a wait, waits on plain threads, and yielding.

use std::future::pending;
use std::thread;
use std::time::Duration;

use futures::future::join_all;
use tokio::sync::Barrier;
use tokio::time::{Instant, advance, sleep};
use weirgate::{Limiter, Rejected, TaskError};

use crate::limiter::load;
use crate::support::*;

#[test]
fn waiters_that_time_out_or_leave_lose_no_place_and_no_permit() {
    on_paused_clock(async {
        let limiter = Limiter::builder(2, 3).max_wait(ms(100)).build();
        let [first, second] = [(); 2].map(|()| limiter.try_acquire().unwrap());
        let start = Instant::now();
        let timed_out = join_all([(); 3].map(|()| limiter.run(async {}))).await;
        assert_eq!(timed_out, [Err(Rejected::TimedOut); 3]);
        assert_eq!(start.elapsed(), ms(100));
        assert_eq!(load(&limiter), (2, 0));

        let [a, b, c] = [(); 3].map(|()| waiting(limiter.acquire()));
        drop(first);
        assert!(a.is_woken() && !b.is_woken());
        drop(a);
        let b = b.output().unwrap();
        drop(second);
        drop((b, c.output().unwrap()));

        let stats = limiter.stats();
        assert_eq!((stats.remaining_active, stats.remaining_queue), (2, 3));
        assert_eq!(stats.totals.timed_out, 3);
    });
}

#[test]
fn jobs_that_wait_on_their_own_limiter_time_out() {
    on_paused_clock(async {
        let limiter = Limiter::builder(2, 10).max_wait(ms(100)).build();
        let both_running = Barrier::new(2);
        let start = Instant::now();
        let nested = || {
            limiter.run(async {
                both_running.wait().await;
                limiter.run(async {}).await
            })
        };
        let outcomes = tokio::join!(nested(), nested());
        assert_eq!(
            outcomes,
            (Ok(Err(Rejected::TimedOut)), Ok(Err(Rejected::TimedOut)))
        );
        assert_eq!(start.elapsed(), ms(100));
    });
}

#[test]
fn each_submitted_job_times_out_on_its_own_clock_though_nobody_awaits_it() {
    on_paused_clock(async {
        let limiter = Limiter::builder(1, 2).max_wait(ms(100)).build();
        let _permit = limiter.try_acquire().unwrap();
        let probe = Probe::default();
        limiter.submit(probe.watch(async {})).detach();
        sleep(ms(50)).await;
        let held = limiter.submit(async {});

        sleep(ms(51)).await;
        assert_eq!(load(&limiter), (1, 1));
        assert!(probe.was_dropped() && !probe.was_started());
        sleep(ms(50)).await;
        assert!(held.is_finished());
        assert_eq!(held.await, Err(TaskError::Rejected(Rejected::TimedOut)));
        assert_eq!(limiter.stats().totals.timed_out, 2);
    });
}

#[test]
fn a_waiter_past_its_time_is_never_granted() {
    on_paused_clock(async {
        let limiter = Limiter::builder(1, 2).max_wait(ms(100)).build();
        let permit = limiter.try_acquire().unwrap();
        let late = waiting(limiter.acquire());
        advance(ms(60)).await;
        let in_time = waiting(limiter.acquire());
        advance(ms(60)).await;

        drop(permit);
        assert!(in_time.output().is_ok());
        assert_eq!(late.output().err(), Some(Rejected::TimedOut));
    });
}

#[test]
fn max_wait_counts_from_the_first_poll_and_does_not_bound_the_work() {
    on_paused_clock(async {
        let limiter = Limiter::builder(1, 1).max_wait(ms(100)).build();
        let _blocker = limiter.submit(sleep(ms(590)));
        let run = limiter.run(async { sleep(ms(1_000)).await });
        sleep(ms(500)).await;
        assert_eq!(run.await, Ok(()));
    });
}

#[test]
fn a_max_wait_of_zero_takes_only_a_free_permit() {
    on_both_runtimes!(async {
        let limiter = Limiter::builder(1, 1).max_wait(Duration::ZERO).build();
        let _permit = limiter.acquire().await.unwrap();
        assert_eq!(limiter.run(async {}).await, Err(Rejected::TimedOut));
        assert_eq!(
            limiter.submit(async {}).await,
            Err(TaskError::Rejected(Rejected::TimedOut))
        );
    });
}

#[test]
fn the_longest_max_wait_means_never() {
    on_paused_clock(async {
        let limiter = Limiter::builder(1, 2).max_wait(Duration::MAX).build();
        let permit = limiter.try_acquire().unwrap();
        let run = waiting(limiter.run(async { 1 }));
        let task = limiter.submit(async { 2 });
        sleep(Duration::from_secs(400 * 24 * 3_600)).await;

        drop(permit);
        assert_eq!((run.output(), task.await), (Ok(1), Ok(2)));
    });
}

#[test]
fn a_timed_wait_outlives_the_runtime_of_an_earlier_one() {
    let limiter = Limiter::builder(1, 2).max_wait(ms(20)).build();
    let _permit = limiter.try_acquire().unwrap();
    let _earlier = current_thread().block_on(async { [limiter.submit(async {})] });

    without_hanging("later runtime", move || {
        let outcome = current_thread().block_on(async { limiter.submit(async {}).await });
        assert_eq!(outcome, Err(TaskError::Rejected(Rejected::TimedOut)));
    });
}

/// Asserts that a loop over `step` gives a turn to another task on its thread.
fn assert_yields<F: Future + Send + 'static>(limiter: &Limiter, step: fn(Limiter) -> F) {
    let limiter = limiter.clone();
    on_paused_clock(async move {
        let neighbour = tokio::spawn(async {});
        for _ in 0..10_000 {
            step(limiter.clone()).await;
        }
        assert!(neighbour.is_finished(), "the loop never yielded");
    });
}

#[test]
fn loops_over_ready_or_refused_calls_yield() {
    let [free, full, closed] = [(); 3].map(|()| Limiter::new(1, 0));
    let _permit = full.try_acquire().unwrap();
    closed.close();

    for limiter in [&free, &full, &closed] {
        assert_yields(limiter, |l| async move { l.run(async {}).await });
        assert_yields(limiter, |l| async move {
            l.try_run(async { Ok::<_, ()>(()) }).await
        });
        assert_yields(limiter, |l| async move { l.acquire().await });
        assert_yields(limiter, |l| async move { l.submit(async {}).await });
    }
}

#[test]
fn a_long_queue_of_ready_jobs_yields() {
    on_paused_clock(async {
        let limiter = Limiter::new(1, usize::MAX);
        for _ in 0..10_000 {
            limiter.submit(async {}).detach();
        }
        until(|| limiter.stats().totals.completed > 0).await;
        assert!(
            limiter.stats().queued > 0,
            "the whole queue ran in one turn"
        );
    });
}

#[test]
fn a_plain_thread_waits_its_turn_among_tasks() {
    on_both_runtimes!(async {
        let limiter = Limiter::new(1, 2);
        let blocker = limiter.submit(pending::<()>());
        let shared = limiter.clone();
        let thread = thread::spawn(move || shared.blocking_acquire());
        until(|| load(&limiter) == (1, 1)).await;
        let behind = limiter.submit(async {});

        drop(blocker);
        until(|| thread.is_finished()).await;
        let permit = thread.join().unwrap().unwrap();
        assert_eq!(load(&limiter), (1, 1));
        drop(permit);
        assert_eq!(behind.await, Ok(()));
    });
}

#[test]
fn a_plain_thread_is_refused_like_a_task() {
    without_hanging("no runtime", || {
        let timed = Limiter::builder(1, 1).max_wait(ms(10)).build();
        let _permit = timed.blocking_acquire().unwrap();
        assert_eq!(timed.blocking_acquire().err(), Some(Rejected::TimedOut));
        assert_eq!(load(&timed), (1, 0));

        let limiter = Limiter::builder(1, 1).max_wait(Duration::MAX).build();
        let _permit = limiter.blocking_acquire().unwrap();
        thread::scope(|s| {
            let waiter = s.spawn(|| limiter.blocking_acquire().err());
            while load(&limiter) != (1, 1) {
                thread::yield_now();
            }
            assert_eq!(limiter.blocking_acquire().err(), Some(Rejected::Full));
            limiter.close();
            assert_eq!(waiter.join().unwrap(), Some(Rejected::Cancelled));
        });
        assert_eq!(limiter.blocking_acquire().err(), Some(Rejected::Closed));
    });
}

#[test]
fn blocking_acquire_works_on_tokios_blocking_threads() {
    on_both_runtimes!(async {
        let limiter = Limiter::new(1, 1);
        let permit = limiter.try_acquire().unwrap();
        let shared = limiter.clone();
        let thread = tokio::task::spawn_blocking(move || shared.blocking_acquire());
        until(|| load(&limiter) == (1, 1) || thread.is_finished()).await;
        drop(permit);
        assert!(thread.await.unwrap().is_ok());
    });
}

#[test]
fn blocking_acquire_in_async_code_panics_even_if_a_permit_is_free() {
    on_both_runtimes!(async {
        let limiter = Limiter::new(1, 1);
        let shared = limiter.clone();
        let error = tokio::spawn(async move { shared.blocking_acquire() })
            .await
            .unwrap_err();
        assert!(error.to_string().contains("block"), "{error}");
        assert_eq!(load(&limiter), (0, 0));
    });
}

#[tokio::test]
#[should_panic(expected = "Cannot block the current thread")]
async fn blocking_acquire_panics_in_async_code_that_is_not_a_task() {
    _ = Limiter::new(1, 1).blocking_acquire();
}

#[test]
fn a_loop_over_idle_yields() {
    assert_yields(&Limiter::new(1, 0), |l| async move { l.idle().await });
}

#[test]
fn a_timed_job_whose_runtime_has_ended_does_not_wait_for_ever() {
    let limiter = Limiter::builder(1, 1).max_wait(ms(10)).build();
    let _permit = limiter.try_acquire().unwrap();
    let [task] = current_thread().block_on(async { [limiter.submit(async {})] });
    without_hanging("later runtime", || {
        let outcome =
            current_thread().block_on(async { tokio::time::timeout(ms(2_000), task).await });
        assert!(outcome.expect("still waiting").is_err());
    });
}

#[test]
fn new_bounds_pause_a_limiter_serve_its_oldest_waiters_and_refuse_its_newest() {
    on_both_runtimes!(async {
        let limiter = Limiter::new(1, 0);
        limiter.set_bounds(0, 3);
        let [first, second, third] = [(); 3].map(|()| waiting(limiter.acquire()));
        let stats = limiter.set_bounds(1, 1);
        assert_eq!((stats.active, stats.queued), (1, 1));
        assert_eq!(third.output().err(), Some(Rejected::Full));
        drop(first.output().unwrap());
        assert!(second.output().is_ok());
    });
}
