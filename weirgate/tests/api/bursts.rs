//! Work that arrives in a burst runs as it would under `tokio::spawn`.

use std::future::pending;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex, mpsc};

use futures::future::join_all;
use futures::{StreamExt, stream};
use tokio::runtime::Handle;
use tokio::sync::{Barrier, Semaphore};
use tokio::task::{LocalSet, yield_now};
use tokio::time::sleep;
use weirgate::{FlowExt, Limiter, Rejected, Task, TaskError, TaskGroup, scope};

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
fn a_shutdown_aborts_the_jobs_of_a_burst_that_have_not_started() {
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

#[test]
fn a_map_fills_its_limit_whatever_brief_items_come_between_the_slow_ones() {
    for seed in 0..30 {
        on_paused_clock(async move {
            let mut random = fastrand::Rng::with_seed(seed);
            let limit = random.usize(17..200);
            let mut are_slow = Vec::new();
            for _ in 0..limit {
                let brief = random.choice([0, 0, 0, 1, 20, 300]).unwrap();
                are_slow.extend(vec![false; brief]);
                are_slow.push(true);
            }
            let (count, all) = (are_slow.len(), Arc::new(Barrier::new(limit)));
            let items = stream::iter(are_slow).map_concurrent(limit, async move |is_slow| {
                if is_slow {
                    all.wait().await;
                }
            });
            assert_eq!(items.unordered().count().await, count, "seed {seed}");
        });
    }
}

#[test]
fn bursts_from_several_runtimes_fill_a_limit_exactly() {
    const LIMIT: usize = 200;
    const QUEUE: usize = 50;
    without_hanging("three runtimes", || {
        let runtimes = [multi_thread(), multi_thread(), multi_thread()];
        let limiter = Limiter::new(LIMIT, QUEUE);
        for round in 0..100 {
            let (running, go) = (Gauge::default(), Arc::new(Semaphore::new(0)));
            let submitters = [0, 1, round % 3].map(|home| {
                let (limiter, running, go) = (limiter.clone(), running.clone(), go.clone());
                runtimes[home].spawn(async move {
                    let home = Handle::current().id();
                    [(); LIMIT / 2].map(|()| {
                        let (running, go) = (running.clone(), go.clone());
                        limiter.submit(async move {
                            let _running = running.enter();
                            _ = go.acquire().await;
                            assert_eq!(Handle::current().id(), home);
                        })
                    })
                })
            });
            runtimes[0].block_on(async {
                let bursts = join_all(submitters).await;
                // Nothing else touches the limiter, so the jobs have to start unaided.
                until(|| running.now() == LIMIT).await;
                go.close();
                let outcomes = join_all(bursts.into_iter().flat_map(Result::unwrap)).await;
                let ran = outcomes.iter().filter(|it| it.is_ok()).count();
                assert_eq!((ran, running.peak()), (LIMIT + QUEUE, LIMIT));
            });
        }
    });
}

#[test]
fn a_burst_ends_when_its_runtime_stops_under_the_submitter() {
    without_hanging("stopping runtime", || {
        for stop_at in (0..1_000).step_by(10) {
            let (runtime, limiter) = (multi_thread(), Limiter::new(300, 1_000));
            let handle = runtime.handle().clone();
            let _entered = handle.enter();
            let (mut runtime, mut tasks) = (Some(runtime), Vec::new());
            for number in 0..1_000 {
                if let Some(runtime) = runtime.take_if(|_| number == stop_at) {
                    runtime.shutdown_background();
                }
                tasks.push(limiter.submit(pending::<()>()));
            }
            let outcomes = futures::executor::block_on(join_all(tasks));
            assert_eq!(outcomes, vec![Err(TaskError::Aborted); 1_000]);
            assert_eq!(load(&limiter), (0, 0));
        }
    });
}

#[test]
fn a_pause_and_a_close_leave_the_jobs_of_a_burst_their_slots() {
    without_hanging("local set", || {
        LocalSet::new().block_on(&current_thread(), async {
            let limiter = Limiter::new(100, 10);
            let tasks = [(); 100].map(|()| limiter.submit(yield_now()));
            assert_eq!(limiter.set_bounds(0, 0).active, 100);
            limiter.close();
            limiter.idle().await;
            assert_eq!(limiter.stats().totals.completed, 100);
            assert_eq!(join_all(tasks).await, vec![Ok(()); 100]);
        });
    });
}

#[test]
fn the_jobs_of_a_dropped_burst_never_run_and_free_their_slots() {
    const JOBS: usize = 100_000;
    on_paused_clock(async {
        let limiter = Limiter::new(JOBS, 0);
        let tasks = (0..JOBS).map(|_| limiter.submit(async { unreachable!() }));
        drop(Vec::<Task<()>>::from_iter(tasks));
        limiter.idle().await;
        assert_eq!(limiter.stats().totals.aborted, JOBS as u64);
    });
}

#[test]
fn a_groups_children_start_in_order_on_one_thread() {
    run_guarded("current-thread", current_thread, async {
        let (group, started) = (TaskGroup::new(), Arc::new(Mutex::new(Vec::new())));
        let tasks = Vec::from_iter((0..BURST).map(|number| {
            let started = started.clone();
            group.spawn(async move {
                started.lock().unwrap().push(number);
                if number % 2 == 0 {
                    yield_now().await;
                }
            })
        }));
        for task in tasks {
            task.await.unwrap();
        }
        assert!(started.lock().unwrap().is_sorted());
    });
}

#[test]
fn on_the_paused_clock_one_yield_starts_a_whole_burst() {
    on_paused_clock(async {
        let (group, running) = (TaskGroup::new(), Gauge::default());
        let _tasks = [(); 50].map(|()| {
            let running = running.clone();
            group.spawn(async move { hold_forever(running.enter()).await })
        });
        yield_now().await;
        assert_eq!(running.now(), 50);
    });
}

#[test]
fn a_burst_on_a_blocked_thread_does_not_hold_up_a_job_from_a_busy_one() {
    without_hanging("blocked thread", || {
        let (runtime, group) = (multi_thread(), TaskGroup::new());
        let ((running, is_running), (blocked, is_blocked)) = (mpsc::channel(), mpsc::channel());
        let (_release, released) = mpsc::channel::<()>();
        let shared = group.clone();
        let busy = runtime.spawn(async move {
            running.send(()).unwrap();
            is_blocked.recv().unwrap();
            let task = shared.spawn(async {});
            // A thread with work of its own steals none.
            std::future::poll_fn(|cx| {
                cx.waker().wake_by_ref();
                match task.is_finished() {
                    true => std::task::Poll::Ready(()),
                    false => std::task::Poll::Pending,
                }
            })
            .await;
        });
        is_running.recv().unwrap();
        runtime.spawn(async move {
            let _tasks = [(); 16].map(|()| group.spawn(pending::<()>()));
            blocked.send(()).unwrap();
            _ = released.recv();
        });
        runtime.block_on(busy).unwrap();
    });
}

#[test]
fn a_consumer_that_blocks_does_not_freeze_the_items_that_it_has_pulled() {
    const BRIEF: usize = 50_000;
    run_guarded("multi-thread", multi_thread, async {
        let (send, items) = futures::channel::mpsc::unbounded();
        let (started, starts) = mpsc::channel();
        let map = items.map_concurrent(500, async move |is_slow| {
            if is_slow {
                started.send(()).unwrap();
                pending::<()>().await;
            }
        });
        let mut map = map.unordered();
        for is_slow in [vec![true; 20], vec![false; BRIEF]].concat() {
            send.unbounded_send(is_slow).unwrap();
        }
        for _ in 0..BRIEF {
            map.next().await;
        }
        for _ in 0..100 {
            send.unbounded_send(true).unwrap();
        }
        assert!(by_hand(map.next()).poll().is_pending());
        // As with `tokio::spawn`, the last may have to wait for this thread.
        assert_eq!(starts.iter().take(119).count(), 119);
    });
}
