//! Wakes and forks from other threads, against a scope that is going to sleep or ending.

use std::future::{pending, poll_fn};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::task::Poll;

use loom::future::block_on;
use loom::sync::atomic::{AtomicBool, Ordering::Relaxed};
use loom::thread::{self, JoinHandle};
use weirgate::scope::rule::Policy;
use weirgate::{Scope, first_success, scope};

use crate::model;

/// Ready once a thread that it starts has woken it. Only the wake makes the flag visible.
fn woken_from_afar() -> impl Future<Output = Result<(), ()>> {
    let (is_set, mut has_started) = (Arc::new(AtomicBool::new(false)), false);
    poll_fn(move |cx| {
        if is_set.load(Relaxed) {
            return Poll::Ready(Ok(()));
        }
        if !std::mem::replace(&mut has_started, true) {
            let (is_set, waker) = (is_set.clone(), cx.waker().clone());
            thread::spawn(move || {
                is_set.store(true, Relaxed);
                waker.wake();
            });
        }
        Poll::Pending
    })
}

#[test]
fn a_wake_reaches_a_scope_that_is_going_to_sleep() {
    model(|| {
        let done = scope(async |s| {
            s.fork(async {
                woken_from_afar().await?;
                woken_from_afar().await
            });
            Ok(())
        });
        assert_eq!(block_on(done), Ok(()));
    });
}

#[test]
fn two_wakes_at_once_both_reach_their_forks() {
    model(|| {
        let done = scope(async |s| {
            s.fork(woken_from_afar());
            s.fork(woken_from_afar());
            Ok(())
        });
        assert_eq!(block_on(done), Ok(()));
    });
}

#[test]
fn a_cancel_reaches_a_fork_that_is_going_to_sleep() {
    model(|| {
        let done = scope(async |s| {
            let child = s.fork(pending::<Result<(), ()>>());
            thread::spawn(|| child.cancel());
            Ok(())
        });
        assert_eq!(block_on(done), Ok(()));
    });
}

/// Forks work that sets `has_run` from another thread, which says whether the call returned or panicked.
fn fork_from_afar<P>(s: Scope<'static, (), P>, has_run: Arc<AtomicBool>) -> JoinHandle<bool>
where
    P: Policy<(), Value = ()> + Send + 'static,
{
    let work = async move {
        has_run.store(true, Relaxed);
        Ok(())
    };
    let fork = AssertUnwindSafe(move || drop(s.fork(work)));
    thread::spawn(|| catch_unwind(fork).is_ok())
}

#[test]
fn a_fork_as_the_scope_ends_either_counts_or_panics_in_its_caller_alone() {
    model(|| {
        let (has_run, mut forker) = (Arc::new(AtomicBool::new(false)), None);
        let ended = first_success(async |s| forker = Some(fork_from_afar(s, has_run.clone())));
        let has_counted = block_on(ended).is_ok();
        assert_eq!(forker.unwrap().join().unwrap(), has_counted);
        assert_eq!(has_run.load(Relaxed), has_counted);
    });
}

#[test]
fn a_fork_as_the_scope_fails_is_dropped_unstarted() {
    model(|| {
        let (has_run, mut forker) = (Arc::new(AtomicBool::new(false)), None);
        let mut _handle = None;
        let failed = scope(async |s| {
            _handle = Some(s.clone());
            forker = Some(fork_from_afar(s, has_run.clone()));
            Err::<(), _>(())
        });
        assert_eq!(block_on(failed), Err(()));
        forker.unwrap().join().unwrap();
        assert!(!has_run.load(Relaxed));
        assert_eq!(Arc::strong_count(&has_run), 1, "the handle kept the fork");
    });
}
