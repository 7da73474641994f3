//! Each waiter of a long queue times out on its own clock.

use futures::future::join_all;
use tokio::runtime::Handle;
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep};
use weirgate::{Limiter, Rejected, TaskError};

use crate::support::*;

/// Asks for a slot in one of the two ways, and gives the time until the wait timed out.
fn timed_wait(limiter: &Limiter, max_wait: u64, submits: bool) -> JoinHandle<u128> {
    let limiter = limiter.clone();
    tokio::spawn(async move {
        let (request, asked) = (limiter.request().max_wait(ms(max_wait)), Instant::now());
        let outcome = match submits {
            true => request.submit(async {}).await,
            false => request.run(async {}).await.map_err(TaskError::from),
        };
        assert_eq!(outcome, Err(Rejected::TimedOut.into()));
        asked.elapsed().as_millis()
    })
}

#[test]
fn each_waiter_times_out_at_its_own_deadline() {
    for seed in 0..20 {
        on_paused_clock(async move {
            let mut random = fastrand::Rng::with_seed(seed);
            let limiter = Limiter::new(1, 1_000);
            let _permit = limiter.try_acquire().unwrap();
            let mut waits = Vec::new();
            for _ in 0..300 {
                let max_wait = random.choice([0, 1, 30, 99, 100, 101, 250, 5_000]).unwrap();
                waits.push((timed_wait(&limiter, max_wait, random.bool()), max_wait));
                sleep(ms(random.choice([0, 0, 1, 2, 7, 150]).unwrap())).await;
            }
            for (wait, max_wait) in waits {
                assert_eq!(wait.await.unwrap(), max_wait.into(), "seed {seed}");
            }
            assert_eq!(limiter.stats().totals.timed_out, 300);
        });
    }
}

#[test]
fn a_queue_that_has_emptied_leaves_no_timer() {
    on_paused_clock(async {
        let limiter = Limiter::builder(1, 100).max_wait(ms(5_000)).build();
        let calls = [(); 100].map(|()| limiter.run(tokio::task::yield_now()));
        assert_eq!(join_all(calls).await, [Ok(()); 100]);
        until(|| Handle::current().metrics().num_alive_tasks() == 1).await;
    });
}

#[test]
fn a_waiter_does_not_rely_on_the_timers_of_another_runtime() {
    without_hanging("two runtimes", || {
        let limiter = Limiter::builder(1, 100).max_wait(ms(20)).build();
        let _permit = limiter.try_acquire().unwrap();
        let idle = current_thread();
        let _stuck = idle.block_on(async { [(); 20].map(|()| limiter.submit(async {})) });
        let outcome = current_thread().block_on(limiter.run(async {}));
        assert_eq!(outcome, Err(Rejected::TimedOut));
    });
}

#[test]
fn timed_jobs_leave_a_long_queue_when_their_runtime_ends() {
    let limiter = Limiter::builder(1, 100).max_wait(ms(60_000)).build();
    let _permit = limiter.try_acquire().unwrap();
    let tasks = current_thread().block_on(async { [(); 20].map(|()| limiter.submit(async {})) });
    assert!(tasks.iter().all(|task| task.is_finished()));
    assert_eq!(limiter.stats().queued, 0);
}

#[test]
fn every_wait_ends_while_others_join_and_leave_on_other_threads() {
    run_guarded("multi-thread", multi_thread, async {
        let limiter = Limiter::new(1, 1_000);
        let _permit = limiter.try_acquire().unwrap();
        let mut random = fastrand::Rng::with_seed(0);
        for _ in 0..100 {
            let mut waits = Vec::new();
            for _ in 0..random.usize(..100) {
                let wait = timed_wait(&limiter, random.u64(..4), random.bool());
                match random.u8(..4) {
                    0 => drop(tokio::spawn(async move { wait.abort() })),
                    _ => waits.push(wait),
                }
            }
            for wait in waits {
                wait.await.unwrap();
            }
        }
        until(|| Handle::current().metrics().num_alive_tasks() == 1).await;
        assert_eq!(limiter.stats().queued, 0);
    });
}

#[test]
fn a_caller_is_woken_when_the_runtime_of_its_timer_ends() {
    without_hanging("dropped runtime", || {
        let limiter = Limiter::builder(1, 100).max_wait(ms(20)).build();
        let _permit = limiter.try_acquire().unwrap();
        let first = current_thread();
        let entered = first.enter();
        let _ahead = [(); 19].map(|()| waiting(limiter.acquire()));
        let last = waiting(limiter.acquire());
        drop(entered);
        drop(first);
        assert!(last.is_woken());
    });
}

#[test]
fn a_task_that_blocks_does_not_hold_up_the_time_limits_of_others() {
    without_hanging("blocked thread", || {
        let (runtime, limiter) = (multi_thread(), Limiter::new(1, 100));
        let _permit = limiter.try_acquire().unwrap();
        let _entered = runtime.enter();
        let _queue = [(); 8].map(|()| limiter.submit(async {}));
        let (queued, is_queued) = std::sync::mpsc::channel();
        let (_release, released) = std::sync::mpsc::channel::<()>();
        let shared = limiter.clone();
        runtime.spawn(async move {
            let tasks = [(); 2].map(|()| shared.request().max_wait(ms(20)).submit(async {}));
            queued.send(tasks).unwrap();
            _ = released.recv();
        });
        let [job, _last] = is_queued.recv().unwrap();
        let call = limiter.request().max_wait(ms(20)).run(async {});
        assert_eq!(runtime.block_on(call), Err(Rejected::TimedOut));
        assert_eq!(runtime.block_on(job), Err(Rejected::TimedOut.into()));
    });
}
