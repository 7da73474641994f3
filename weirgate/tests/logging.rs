//! Faults that no caller can be told of reach `tracing`. The subscriber is process-wide.
#![cfg(not(weirgate_loom))]

use std::fmt::{Debug, Write};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::runtime::Builder;
use tokio::sync::oneshot;
use tracing::field::Field;
use tracing::span::{Attributes, Id, Record};
use tracing::{Event, Level, Metadata, Subscriber};
use weirgate::{Deferred, Limiter, Pool, TaskGroup, timeout};

/// The fields of each error event.
static ERRORS: Mutex<Vec<String>> = Mutex::new(Vec::new());

struct KeepErrors;

impl Subscriber for KeepErrors {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        metadata.is_event() && *metadata.level() == Level::ERROR
    }

    fn event(&self, event: &Event<'_>) {
        let mut fields = String::new();
        event.record(&mut |_: &Field, value: &dyn Debug| write!(fields, "{value:?} ").unwrap());
        ERRORS.lock().unwrap().push(fields);
    }

    fn new_span(&self, _: &Attributes<'_>) -> Id {
        unreachable!("spans are not enabled")
    }
    fn record(&self, _: &Id, _: &Record<'_>) {}
    fn record_follows_from(&self, _: &Id, _: &Id) {}
    fn enter(&self, _: &Id) {}
    fn exit(&self, _: &Id) {}
}

#[track_caller]
fn assert_logged(expected: &[&str]) {
    let errors = std::mem::take(&mut *ERRORS.lock().unwrap());
    assert_eq!(errors.len(), expected.len(), "{errors:?}");
    for (error, expected) in errors.iter().zip(expected) {
        assert!(error.contains(expected), "{error}");
    }
}

/// Installs the subscriber, and keeps other tests from logging meanwhile.
fn listen() -> MutexGuard<'static, ()> {
    static TURN: Mutex<()> = Mutex::new(());
    let turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
    _ = tracing::subscriber::set_global_default(KeepErrors);
    ERRORS.lock().unwrap().clear();
    turn
}

#[test]
fn a_panic_is_logged_once_if_its_task_is_detached_and_not_if_it_is_awaited() {
    let _turn = listen();
    for mut flavour in [Builder::new_current_thread(), Builder::new_multi_thread()] {
        flavour.build().unwrap().block_on(async {
            let limiter = Limiter::new(1, 0);

            let (go, wait) = oneshot::channel::<()>();
            let task = limiter.submit(async {
                let _ = wait.await;
                panic!("after the detach");
            });
            task.detach();
            drop(go);
            limiter.idle().await;
            assert_logged(&["after the detach"]);

            let task = limiter.submit(async { panic!("before the detach") });
            while !task.is_finished() {
                tokio::task::yield_now().await;
            }
            task.detach();
            assert_logged(&["before the detach"]);

            let task = limiter.submit(async { panic!("awaited") });
            assert!(task.await.is_err());
            assert_logged(&[]);

            // The derived value takes the panic over, and drops its closure as it ends.
            let (ended, end) = oneshot::channel::<()>();
            let source = Deferred::<()>::new(async { panic!("in a source") });
            let derived = source.map(|()| drop(ended));
            end.await.unwrap_err();
            let unread = async { drop((source, derived)) };
            timeout(Duration::MAX, unread).await.unwrap();
            assert_logged(&["in a source"]);

            let source = Deferred::<()>::new(async { panic!("read") });
            assert!(source.map(|()| ()).get().await.is_err());
            assert_logged(&[]);
        });
    }
}

/// Detaches a task once it has ended, and asserts that one event names the line of this call.
macro_rules! assert_logged_here {
    ($task:expr) => {
        let task = $task;
        while !task.is_finished() {
            tokio::task::yield_now().await;
        }
        task.detach();
        assert_logged(&[&format!("{}:{}:", file!(), line!())]);
    };
}

#[test]
fn an_unread_failure_is_logged_with_the_line_that_started_the_work() {
    let _turn = listen();
    for mut flavour in [Builder::new_current_thread(), Builder::new_multi_thread()] {
        flavour.build().unwrap().block_on(async {
            let (limiter, group, pool) =
                (Limiter::new(1, 0), TaskGroup::new(), Pool::blocking(1, 0));
            let fail = async || Err::<(), _>("failed");
            let crash = async || panic!("on purpose");
            assert_logged_here!(limiter.try_submit(fail()));
            assert_logged_here!(limiter.request().try_submit(fail()));
            assert_logged_here!(group.try_spawn(fail()));
            assert_logged_here!(group.supervise("worker", [], fail));
            assert_logged_here!(limiter.submit(crash()));
            assert_logged_here!(limiter.request().submit(crash()));
            assert_logged_here!(group.spawn(crash()));
            assert_logged_here!(pool.submit(|| panic!("on purpose")));
        });
    }
}

#[test]
fn an_error_is_logged_once_if_its_task_is_detached_and_not_if_it_is_awaited() {
    let _turn = listen();
    for mut flavour in [Builder::new_current_thread(), Builder::new_multi_thread()] {
        flavour.build().unwrap().block_on(async {
            let (group, (go, wait)) = (TaskGroup::new(), oneshot::channel::<()>());
            group
                .try_spawn(async { wait.await.map_err(|_| "disk full") })
                .detach();
            drop(go);
            group.idle().await;
            assert_logged(&["disk full"]);

            let read = group.try_spawn(async { Err::<(), _>("read") });
            assert_eq!(read.await, Ok(Err("read")));
            assert_logged(&[]);
        });
    }
}
