//! Faults that no caller can be told of reach `tracing`. The subscriber is process-wide.
#![cfg(not(weirgate_loom))]

use std::fmt::{Debug, Write};
use std::future::pending;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::runtime::Builder;
use tokio::sync::oneshot;
use tracing::field::Field;
use tracing::span::{Attributes, Id, Record};
use tracing::{Event, Level, Metadata, Subscriber};
use weirgate::context::cancelled;
use weirgate::{Deferred, Limiter, Pool, TaskGroup, first_success, scope, supervised, timeout};

/// The fields of each error and warning.
static ERRORS: Mutex<Vec<String>> = Mutex::new(Vec::new());

struct KeepErrors;

impl Subscriber for KeepErrors {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        metadata.is_event() && *metadata.level() <= Level::WARN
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

struct Broken;

const SECOND: Duration = Duration::from_secs(1);

async fn fail() -> Result<u8, Broken> {
    Err(Broken)
}

async fn fail_to_clean_up() -> Result<u8, Broken> {
    cancelled().await;
    Err(Broken)
}

/// What is logged for `count` errors from a child that was started `lines` above this call.
#[track_caller]
fn dropped(count: usize, lines: u32) -> String {
    let line = std::panic::Location::caller().line() - lines;
    format!("Broken\" {count} {}:{line}:", file!())
}

fn on_paused_clock(test: impl Future<Output = ()>) {
    let _turn = listen();
    let mut runtime = Builder::new_current_thread();
    let runtime = runtime.enable_time().start_paused(true).build();
    runtime.unwrap().block_on(test);
}

#[test]
fn an_error_from_clean_up_is_logged_with_the_line_that_started_the_child() {
    on_paused_clock(async {
        let work = scope(async |s| Ok(s.fork(fail_to_clean_up()).await));
        assert!(work.timeout(SECOND).grace(SECOND).await.is_err());
        assert_logged(&[&dropped(1, 2)]);

        let work = scope(async |s| {
            s.spawn(fail_to_clean_up());
            tokio::time::sleep(SECOND).await;
            fail().await
        });
        assert!(work.grace(SECOND).await.is_err());
        assert_logged(&[&dropped(1, 5)]);

        let work = first_success(async |s| {
            s.fork(fail_to_clean_up());
            s.fork(async { Ok(1) });
        });
        assert!(work.grace(SECOND).await.is_ok());
        assert_logged(&[&dropped(1, 4)]);
    });
}

#[test]
fn errors_that_a_timeout_or_a_drop_keeps_from_the_result_are_logged() {
    on_paused_clock(async {
        let work = first_success(async |s| {
            (0..3).for_each(|_| _ = s.fork(fail()));
            s.fork(pending());
        });
        assert!(work.timeout(SECOND).await.is_err());
        assert_logged(&[&dropped(3, 4)]);

        let work = supervised(async |s| {
            s.fork(fail());
            s.fork(pending());
        });
        assert!(timeout(SECOND, work).await.is_err());
        assert_logged(&[&dropped(1, 4)]);

        let work = scope(async |s| {
            s.fork(pending::<Result<(), _>>());
            Ok(s.fork(fail()).await)
        });
        assert!(timeout(SECOND, work.grace(9 * SECOND)).await.is_err());
        assert_logged(&[&dropped(1, 3)]);

        let work = scope(async |s| {
            s.fork(pending::<Result<(), _>>());
            tokio::time::sleep(SECOND / 2).await;
            fail().await
        });
        assert!(timeout(SECOND, work.grace(9 * SECOND)).await.is_err());
        assert_logged(&[&dropped(1, 6)]);
    });
}

#[test]
fn errors_that_a_scope_returns_or_a_winner_makes_up_for_are_not_logged() {
    on_paused_clock(async {
        assert!(scope(async |_| fail().await).await.is_err());
        assert!(scope(async |s| Ok(s.fork(fail()).await)).await.is_err());
        assert!(first_success(async |s| _ = s.fork(fail())).await.is_err());
        let work = first_success(async |s| {
            s.fork(fail());
            s.fork(async { Ok(1) });
        });
        assert!(work.await.is_ok());
        let work = supervised(async |s| _ = s.fork(fail_to_clean_up()));
        assert_eq!(work.timeout(SECOND).grace(SECOND).await.len(), 1);
        assert_logged(&[]);
    });
}
