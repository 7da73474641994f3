//! `TaskGroup`: the owner of background work.

use std::future::pending;
use std::io::ErrorKind;
use std::thread;

use tokio::runtime::Handle;
use tokio::sync::oneshot;
use tokio::time::{Instant, sleep};
use weirgate::{Rejected, Shutdown, TaskError, TaskGroup, context, timeout};

use crate::support::{
    Gauge, Probe, current_thread, ms, multi_thread, on_both_runtimes, on_paused_clock, until,
    without_hanging,
};
use crate::timeout::nest;

fn groups() -> [TaskGroup; 3] {
    let threaded = TaskGroup::with_threads("group", 2).unwrap();
    [TaskGroup::new(), TaskGroup::on(Handle::current()), threaded]
}

#[test]
fn one_childs_panic_does_not_touch_the_others() {
    on_both_runtimes!(async {
        for group in groups() {
            let (go, wait) = oneshot::channel();
            let sibling = group.spawn(wait);
            let error = group.spawn(async { panic!("one") }).await.unwrap_err();
            assert!(matches!(error, TaskError::Panicked(panic) if panic.message() == "one"));
            go.send(7).unwrap();
            assert_eq!(sibling.await, Ok(Ok(7)));
            let totals = group.stats().totals;
            assert_eq!((totals.completed, totals.panicked), (1, 1));
        }
    });
}

#[test]
fn close_refuses_new_children_and_leaves_the_running_unsignalled() {
    on_both_runtimes!(async {
        for group in groups() {
            let (go, wait) = oneshot::channel();
            let running = group.spawn(async { wait.await.map(|()| context::is_cancelled()) });
            group.close();
            let late = group.spawn(async {});
            assert!(late.is_finished());
            assert_eq!(late.await, Err(Rejected::Closed.into()));
            go.send(()).unwrap();
            assert_eq!(running.await, Ok(Ok(false)));
        }
    });
}

#[test]
fn shutdown_signals_then_waits_for_the_grace_then_aborts() {
    on_paused_clock(async {
        let (group, start) = (TaskGroup::new(), Instant::now());
        let tidy = group.spawn(async move {
            context::cancelled().await;
            sleep(ms(900)).await;
            start.elapsed()
        });
        let deaf = group.spawn(pending::<()>());
        let drained = group.shutdown(ms(1_000)).await;
        assert_eq!((drained.finished, drained.aborted), (1, 1));
        assert_eq!(start.elapsed(), ms(1_000));
        assert_eq!(tidy.await, Ok(ms(900)));
        assert_eq!(deaf.await, Err(TaskError::Aborted));
    });
}

#[test]
fn shutdown_returns_when_work_at_any_depth_is_gone() {
    on_both_runtimes!(async {
        for group in groups() {
            let alive = Gauge::default();
            let work = nest(&alive, 9);
            let child = async {
                tokio::select! {
                    () = work => {}
                    () = context::cancelled() => {}
                }
            };
            group.spawn(child).detach();
            until(|| alive.now() == 9).await;
            assert!(group.shutdown(std::time::Duration::MAX).await.is_clean());
            assert_eq!(alive.now(), 0);
            assert_eq!(group.spawn(async {}).await, Err(Rejected::Closed.into()));
        }
    });
}

#[test]
fn dropping_the_last_clone_aborts_the_children_and_the_owner_waits() {
    on_both_runtimes!(async {
        for group in groups() {
            let alive = Gauge::default();
            group.clone().spawn(nest(&alive, 9)).detach();
            let held = group.spawn(pending::<()>());
            until(|| alive.now() == 9).await;
            timeout(ms(60_000), async { drop(group) }).await.unwrap();
            assert_eq!(alive.now(), 0);
            assert_eq!(held.await, Err(TaskError::Aborted));
        }
    });
}

#[test]
fn a_child_may_drop_the_last_clone() {
    on_both_runtimes!(async {
        for group in groups() {
            let (give, take) = oneshot::channel();
            let child = group.spawn(async {
                drop(take.await);
                pending::<()>().await
            });
            give.send(group).unwrap();
            assert_eq!(child.await, Err(TaskError::Aborted));
        }
    });
}

#[test]
fn children_run_on_the_groups_runtime_even_if_spawned_from_outside_any() {
    without_hanging("group", || {
        let runtime = multi_thread();
        let group = TaskGroup::on(runtime.handle().clone());
        let id = group.spawn(async { Handle::current().id() });
        assert_eq!(current_thread().block_on(id), Ok(runtime.handle().id()));

        let group = TaskGroup::with_threads("indexer", 1).unwrap();
        let name = group.spawn(async {
            sleep(ms(1)).await;
            thread::current().name().map(str::to_owned)
        });
        assert_eq!(runtime.block_on(name), Ok(Some("indexer".into())));
    });
}

#[test]
fn a_runtime_that_shuts_down_aborts_the_children_on_it() {
    without_hanging("group", || {
        for runtime in [current_thread(), multi_thread()] {
            let (group, probe) = (TaskGroup::on(runtime.handle().clone()), Probe::default());
            let early = group.spawn(probe.watch(pending::<()>()));
            runtime.block_on(until(|| probe.was_started()));
            drop(runtime);
            let late = group.spawn(async {});
            current_thread().block_on(async {
                assert_eq!(early.await, Err(TaskError::Aborted));
                assert_eq!(late.await, Err(TaskError::Aborted));
                assert!(group.shutdown(ms(60_000)).await.is_clean());
            });
        }
    });
}

#[test]
#[should_panic = "`threads`"]
fn a_group_of_no_threads_panics() {
    _ = TaskGroup::with_threads("none", 0);
}

#[test]
fn a_thread_name_with_a_nul_is_an_error() {
    let error = TaskGroup::with_threads("a\0b", 1).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::InvalidInput);
}

#[test]
fn a_registered_group_stops_once_and_before_the_pool_that_it_uses() {
    on_both_runtimes!(async {
        for group in groups() {
            let (shutdown, pool) = (Shutdown::new(), weirgate::Pool::blocking(1, 0));
            shutdown.register("pool", pool.clone()).unwrap();
            shutdown.register("group", group.clone()).unwrap();
            shutdown.register("again", group.clone()).unwrap();
            let user = pool.clone();
            let flush = group.spawn(async move {
                context::cancelled().await;
                user.run(|| "flushed").await
            });
            let report = shutdown.run().await;
            let steps = report.steps().iter();
            let steps = steps.map(|step| (step.name.as_str(), step.drained.unwrap().finished));
            assert_eq!(Vec::from_iter(steps), [("group", 1), ("pool", 0)]);
            assert_eq!(flush.await, Ok(Ok("flushed")));
            assert!(report.is_clean() && pool.stats().closed);
        }
    });
}
