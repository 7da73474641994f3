//! Work that arrives faster than workers are started for it still runs as if each had its own.

use std::future::pending;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex, mpsc};

use futures::future::join_all;
use futures::{StreamExt, stream};
use tokio::runtime::Handle;
use tokio::sync::Barrier;
use tokio::task::yield_now;
use tokio::time::sleep;
use weirgate::{FlowExt, Limiter, Rejected, TaskError, TaskGroup, scope};

use crate::limiter::load;
use crate::support::*;

const BURST: usize = 3_000;

#[test]
fn every_job_of_a_burst_runs_at_once() {
    on_both_runtimes!(async {
        let (group, all) = (TaskGroup::new(), Arc::new(Barrier::new(BURST)));
        for _ in 0..3 {
            let tasks = (0..BURST).map(|_| {
                let all = all.clone();
                group.spawn(async move { all.wait().await.is_leader() })
            });
            let leaders = join_all(tasks)
                .await
                .into_iter()
                .filter(|it| *it == Ok(true));
            assert_eq!(leaders.count(), 1);
        }
    });
}

#[test]
fn a_burst_starts_in_order_and_within_both_bounds() {
    on_paused_clock(async {
        let limiter = Limiter::new(100, 50);
        let (started, running) = (Arc::new(Mutex::new(Vec::new())), Gauge::default());
        let mut tasks = Vec::from_iter((0..151).map(|number| {
            let (started, running) = (started.clone(), running.clone());
            limiter.submit(async move {
                started.lock().unwrap().push(number);
                let _running = running.enter();
                sleep(ms(10)).await;
            })
        }));
        assert_eq!(tasks.pop().unwrap().await, Err(Rejected::Full.into()));
        assert_eq!(load(&limiter), (100, 50));

        join_all(tasks).await;
        assert_eq!(*started.lock().unwrap(), Vec::from_iter(0..150));
        assert_eq!(running.peak(), 100);
    });
}

#[test]
fn the_slots_of_a_burst_are_taken_before_its_jobs_start() {
    on_paused_clock(async {
        let limiter = Limiter::new(100, 0);
        let _tasks = [(); 100].map(|()| limiter.submit(pending::<()>()));
        assert_eq!(limiter.try_acquire().err(), Some(Rejected::Full));
    });
}

#[test]
fn ready_waits_once_a_burst_has_filled_the_limit() {
    on_paused_clock(async {
        let spawned = AtomicUsize::new(0);
        let endless = scope(async |s| -> Result<(), ()> {
            loop {
                s.ready().await;
                s.spawn(pending::<Result<(), ()>>());
                spawned.fetch_add(1, SeqCst);
            }
        });
        assert!(endless.limit(100).timeout(ms(10)).await.is_err());
        assert_eq!(spawned.into_inner(), 100);
    });
}

#[test]
fn a_job_that_blocks_its_thread_does_not_hold_up_the_end_of_its_burst() {
    run_guarded("multi-thread", multi_thread, async {
        for blocker in [0, 14, 15, 16, 17, 50] {
            let (group, (send, receive)) = (TaskGroup::new(), mpsc::channel());
            let mut receive = Some(receive);
            let mut tasks = Vec::from_iter((0..100).map(|number| {
                let receive = receive.take_if(|_| number == blocker);
                group.spawn(async move { _ = receive.map(|it| it.recv()) })
            }));
            tasks.push(group.spawn(async move { send.send(()).unwrap() }));
            assert_eq!(join_all(tasks).await, vec![Ok(()); 101]);
        }
    });
}

#[test]
fn a_burst_on_an_idle_runtime_does_not_hold_up_another_runtimes_job() {
    without_hanging("two runtimes", || {
        let (idle, limiter) = (current_thread(), Limiter::new(1_000, 0));
        let entered = idle.enter();
        let _stuck = [(); 100].map(|()| limiter.submit(async {}));
        drop(entered);
        let other = current_thread().block_on(async { limiter.submit(async { 7 }).await });
        assert_eq!(other, Ok(7));
    });
}

#[test]
fn a_burst_ends_with_its_runtime() {
    without_hanging("dropped runtime", || {
        let (runtime, limiter) = (current_thread(), Limiter::new(BURST, 0));
        let entered = runtime.enter();
        let tasks = Vec::from_iter((0..BURST).map(|_| limiter.submit(async {})));
        drop(entered);
        drop(runtime);
        let outcomes = futures::executor::block_on(join_all(tasks));
        assert_eq!(outcomes, vec![Err(TaskError::Aborted); BURST]);
        assert_eq!(load(&limiter), (0, 0));
    });
}

#[test]
fn a_shutdown_aborts_the_jobs_of_a_burst_that_have_no_worker_yet() {
    on_paused_clock(async {
        let (group, alive) = (TaskGroup::new(), Gauge::default());
        for _ in 0..BURST {
            group.spawn(hold_forever(alive.enter())).detach();
        }
        assert_eq!(group.shutdown(ms(0)).await.aborted, BURST as u64);
        assert_eq!(alive.now(), 0);
        sleep(ms(1)).await;
        assert_eq!(Handle::current().metrics().num_alive_tasks(), 1);
    });
}

#[test]
fn a_map_whose_brief_items_turn_slow_fills_its_limit_again() {
    const LIMIT: usize = 500;
    const BRIEF: usize = 20_000;
    // The paused clock makes any pace a brisk one.
    on_paused_clock(async {
        let all = Arc::new(Barrier::new(LIMIT));
        let items = stream::iter(0..BRIEF + LIMIT).map_concurrent(LIMIT, async move |number| {
            match number < BRIEF {
                true => yield_now().await,
                false => _ = all.wait().await,
            }
            number
        });
        let numbers: Vec<_> = items.collect().await;
        assert_eq!(numbers, Vec::from_iter(0..BRIEF + LIMIT));
    });
}
