//! `Pool`: bounded threads for closures.

use std::collections::HashSet;
use std::sync::{Arc, Barrier, mpsc};
use std::thread;
use std::time::Duration;

use tokio::runtime::Handle;
use tokio::sync::oneshot;
use weirgate::{DeadlineExceeded, Pool, Rejected, Shutdown, Task, TaskError, context, timeout};

use crate::support::{
    Gauge, current_thread, ms, multi_thread, on_both_runtimes, until, without_hanging,
};

pub fn pools(queue: usize) -> Vec<Pool> {
    vec![
        Pool::blocking(2, queue),
        #[cfg(feature = "rayon")]
        Pool::cpu(queue),
    ]
}

/// Starts a job that runs until the sender is dropped, and tells whether it was cancelled by then.
async fn occupy(pool: &Pool) -> (Task<bool>, mpsc::Sender<()>) {
    let ((started, start), (release, wait)) = (oneshot::channel(), mpsc::channel());
    let task = pool.submit(move || {
        started.send(()).unwrap();
        _ = wait.recv();
        context::is_cancelled()
    });
    start.await.unwrap();
    (task, release)
}

async fn fill(pool: &Pool) -> (Vec<Task<bool>>, Vec<mpsc::Sender<()>>) {
    let jobs = (0..pool.stats().limit).map(|_| occupy(pool));
    futures::future::join_all(jobs).await.into_iter().unzip()
}

#[test]
fn panics_reach_their_callers_and_cost_no_thread() {
    on_both_runtimes!(async {
        for pool in pools(8) {
            pool.submit(|| panic!("unwatched")).detach();
            for _ in 0..2 {
                let error = pool.run(|| panic!("bad input")).await.unwrap_err();
                assert!(matches!(error, TaskError::Panicked(p) if p.message() == "bad input"));
            }
            let threads = pool.stats().limit;
            let barrier = Arc::new(Barrier::new(threads));
            let meetings = vec![barrier; threads].into_iter();
            let meetings = meetings.map(|barrier| pool.run(move || barrier.wait()));
            futures::future::try_join_all(meetings).await.unwrap();
            assert_eq!(pool.stats().totals.panicked, 3);
        }
    });
}

#[test]
fn a_flood_gets_exactly_the_threads_and_the_queue_and_leaves_tokios_threads_free() {
    fn one_blocking_thread(mut builder: tokio::runtime::Builder) -> tokio::runtime::Runtime {
        builder.max_blocking_threads(1).build().unwrap()
    }
    let flood = || async {
        let (pool, running) = (Pool::blocking(4, 64), Gauge::default());
        let door = Arc::new(std::sync::OnceLock::new());
        let offer = |_| {
            let (door, running) = (door.clone(), running.clone());
            pool.submit(move || {
                let _running = running.enter();
                door.wait();
                thread::current().id()
            })
        };
        let tasks = Vec::from_iter((0..100_000).map(offer));
        until(|| running.now() == 4).await;
        let stats = pool.stats();
        assert_eq!((stats.active, stats.queued), (4, 64));
        assert_eq!(stats.totals.full, 100_000 - 68);
        tokio::fs::metadata(".").await.unwrap();

        door.set(()).unwrap();
        let mut threads = HashSet::new();
        for (index, task) in tasks.into_iter().enumerate() {
            match index < 68 {
                true => _ = threads.insert(task.await.unwrap()),
                false => assert_eq!(task.await, Err(Rejected::Full.into())),
            }
        }
        assert_eq!((threads.len(), running.peak()), (4, 4));
    };
    use tokio::runtime::Builder;
    let current = || one_blocking_thread(Builder::new_current_thread());
    let multi = || one_blocking_thread(Builder::new_multi_thread());
    crate::support::run_guarded("current-thread", current, flood());
    crate::support::run_guarded("multi-thread", multi, flood());
}

#[test]
fn run_is_lazy_and_submit_is_not() {
    on_both_runtimes!(async {
        for pool in pools(1) {
            let _held = fill(&pool).await;
            let _unpolled = pool.run(|| ());
            assert_eq!(pool.stats().queued, 0);
            let _queued = pool.submit(|| ());
            assert_eq!(pool.stats().queued, 1);
        }
    });
}

#[test]
fn a_job_that_is_cancelled_closed_out_or_late_in_the_queue_never_runs() {
    on_both_runtimes!(async {
        for pool in pools(1) {
            let (running, release) = fill(&pool).await;
            let job = || -> u8 { panic!("ran") };
            assert_eq!(pool.submit(job).cancel().await, None);

            assert_eq!(timeout(ms(1), pool.run(job)).await, Err(DeadlineExceeded));

            let queued = pool.submit(job);
            pool.close();
            assert_eq!(queued.await, Err(Rejected::Cancelled.into()));
            assert_eq!(pool.run(job).await, Err(Rejected::Closed.into()));

            drop(release);
            for task in running {
                assert_eq!(task.await, Ok(false));
            }
            assert_eq!(pool.stats().totals.panicked, 0);
        }
    });
}

#[test]
fn a_running_job_is_signalled_not_waited_for_and_keeps_its_slot() {
    on_both_runtimes!(async {
        for pool in pools(0) {
            let ((tell, told), (release, wait)) = (oneshot::channel(), mpsc::channel::<()>());
            let (started, start) = oneshot::channel();
            let task = pool.submit(move || {
                started.send(context::is_cancelled()).unwrap();
                _ = wait.recv();
                tell.send(context::is_cancelled()).unwrap();
            });
            assert_eq!(start.await, Ok(false));
            assert_eq!(timeout(ms(1), task).await, Err(DeadlineExceeded));
            assert_eq!(pool.stats().active, 1);
            drop(release);
            assert_eq!(told.await, Ok(true));
            until(|| pool.stats().active == 0).await;
        }
    });
}

#[test]
fn shutdown_waits_for_a_running_job_that_nobody_else_does() {
    on_both_runtimes!(async {
        for pool in pools(0) {
            let (task, release) = occupy(&pool).await;
            assert_eq!(task.cancel().await, None);
            let mut shutdown = Box::pin(pool.shutdown(Duration::MAX));
            assert!(futures::poll!(&mut shutdown).is_pending());
            drop(release);
            assert_eq!(shutdown.await.finished, 1);
        }
    });
}

#[test]
fn shutdown_signals_and_abandons_jobs_that_outlast_the_grace() {
    on_both_runtimes!(async {
        for pool in pools(1) {
            let (running, release) = fill(&pool).await;
            let queued = pool.submit(|| ());
            let drained = pool.shutdown(ms(2)).await;
            let counts = (drained.cancelled, drained.aborted, drained.abandoned);
            assert_eq!(counts, (1, 0, running.len() as u64));
            assert_eq!(queued.await, Err(Rejected::Cancelled.into()));
            drop(release);
            for task in running {
                assert_eq!(task.await, Ok(true));
            }
        }
    });
}

#[test]
fn a_stuck_registered_pool_is_reported_and_later_steps_still_run() {
    on_both_runtimes!(async {
        let shutdown = Shutdown::builder().step_timeout(ms(50)).build();
        let pool = Pool::blocking(1, 0);
        let _stuck = occupy(&pool).await;
        shutdown.on_close("log", || async {}).unwrap();
        shutdown.register("pool", pool).unwrap();
        let report = shutdown.run().await;
        assert_eq!(report.steps()[0].drained.unwrap().abandoned, 1);
        assert!(!report.steps()[0].is_clean() && report.steps()[1].is_clean());
    });
}

#[test]
fn a_pool_that_is_dropped_in_async_code_finishes_what_it_admitted() {
    on_both_runtimes!(async {
        for pool in pools(1) {
            let (_running, release) = fill(&pool).await;
            let queued = pool.submit(|| 7);
            drop((pool, release));
            assert_eq!(queued.await, Ok(7));
        }
    });
}

#[test]
fn a_job_sees_its_own_callers_runtime_and_outlives_it() {
    without_hanging("pool", || {
        for pool in pools(64) {
            let (_held, release) = current_thread().block_on(fill(&pool));
            let jobs = [current_thread(), multi_thread(), current_thread()].map(|runtime| {
                let _entered = runtime.enter();
                (
                    pool.submit(|| Handle::current().id()),
                    Handle::current().id(),
                )
            });
            drop(release);
            for (job, caller) in jobs {
                assert_eq!(current_thread().block_on(job), Ok(caller));
            }
        }
    });
}

#[test]
fn a_job_may_block_on_async_work() {
    on_both_runtimes!(async {
        for pool in pools(0) {
            let job = || weirgate::Deferred::new(async { 7 }).blocking_get();
            assert_eq!(pool.run(job).await, Ok(Ok(7)));
        }
    });
}

#[test]
fn the_largest_bounds_are_fine() {
    on_both_runtimes!(async {
        assert_eq!(
            Pool::blocking(usize::MAX, usize::MAX).run(|| 7).await,
            Ok(7)
        );
    });
}

#[test]
#[should_panic = "`threads`"]
fn a_pool_of_no_threads_panics() {
    Pool::blocking(0, 1);
}

#[cfg(feature = "rayon")]
#[test]
fn parallel_work_stays_on_the_cpu_pool_and_finds_no_runtime_that_would_never_run_it() {
    on_both_runtimes!(async {
        let (pool, (tell, told)) = (Pool::cpu(0), oneshot::channel());
        let look = || {
            let name = thread::current().name().map(str::to_owned);
            _ = tell.send((name, Handle::try_current().ok().map(|handle| handle.id())));
        };
        pool.run(|| rayon_core::spawn(look)).await.unwrap();
        let (name, runtime) = told.await.unwrap();
        assert_eq!(name.as_deref(), Some("weirgate-cpu"));
        assert!(runtime.is_none_or(|runtime| runtime == Handle::current().id()));
    });
}

#[test]
fn a_value_that_nobody_reads_is_dropped_with_its_callers_runtime_current() {
    on_both_runtimes!(async {
        for pool in pools(0) {
            let ((release, wait), (tell, told)) = (mpsc::channel::<()>(), oneshot::channel());
            // As a pooled connection does, to find its way back.
            let connection =
                crate::support::on_drop(|| drop(tokio::spawn(async { tell.send(()) })));
            pool.submit(move || (wait.recv(), connection)).detach();
            drop(release);
            assert_eq!(told.await, Ok(()));
        }
    });
}

#[cfg(feature = "rayon")]
#[test]
fn a_timeout_does_not_wait_for_a_job_whose_thread_is_busy_with_parallel_work() {
    on_both_runtimes!(async {
        let (pool, busy) = (Pool::cpu(0), Gauge::default());
        let door = Arc::new(std::sync::OnceLock::new());
        let (entered, shut) = (busy.clone(), door.clone());
        let hog = move |_: rayon_core::BroadcastContext<'_>| {
            let _busy = entered.enter();
            shut.wait();
        };
        pool.run(|| rayon_core::spawn_broadcast(hog)).await.unwrap();
        until(|| busy.now() == pool.stats().limit).await;
        let late = timeout(ms(1), pool.run(|| panic!("ran"))).await;
        assert_eq!(late, Err(DeadlineExceeded));
        door.set(()).unwrap();
        until(|| pool.stats().totals.aborted == 1).await;
    });
}
