//! The handle to one child's value.

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use super::seat::{Waiting, waiting};
use super::status::Status;
use crate::sync::{AtomicBool, Mutex, Ordering, register, wake};
use crate::task::Task;

/// What a child and its handle share.
pub(super) struct Post<T> {
    is_cancelled: AtomicBool,
    state: Mutex<PostState<T>>,
}

struct PostState<T> {
    delivery: Option<Delivery<T>>,
    reader: Option<Waker>,
    /// Wakes a fork, so that it sees that it is cancelled.
    runner: Option<Waker>,
}

pub(super) enum Delivery<T> {
    Value(T),
    /// There is no value, so the scope is stopping.
    Nothing(Arc<Status>),
}

impl<T> Post<T> {
    #[inline]
    pub(super) fn new() -> Arc<Self> {
        Arc::new(Self {
            is_cancelled: AtomicBool::new(false),
            state: Mutex::new(PostState {
                delivery: None,
                reader: None,
                runner: None,
            }),
        })
    }

    #[inline]
    pub(super) fn is_cancelled(&self) -> bool {
        self.is_cancelled.load(Ordering::Acquire)
    }

    /// Has a cancel wake `runner`. Ask `is_cancelled` afterwards.
    #[inline]
    pub(super) fn set_runner(self: &Arc<Self>, runner: &Waker) {
        if Arc::strong_count(self) > 1 || cfg!(weirgate_loom) {
            self.state.lock().runner = Some(runner.clone());
        } else {
            // Pairs with the drop of the handle, which may have cancelled first.
            std::sync::atomic::fence(Ordering::Acquire);
        }
    }

    #[inline]
    pub(super) fn deliver(self: &Arc<Self>, delivery: Delivery<T>) {
        if Arc::strong_count(self) > 1 {
            let mut state = self.state.lock();
            state.delivery = Some(delivery);
            let reader = state.reader.take();
            drop(state);
            wake(reader);
        }
    }
}

/// A child of a scope. Await it for the child's value.
///
/// The scope owns the child, so dropping this does nothing. There is no error to handle here: if
/// the child of a [`scope`](crate::scope()) fails, the scope ends, and whoever awaits it is cancelled.
/// In the other two kinds of scope it gives `()` when the child has ended in any way.
///
/// # Panics
///
/// If it is carried out of a scope that failed, and awaited there.
pub struct Child<T> {
    post: Arc<Post<T>>,
    scope: usize,
    task: Option<Task<()>>,
    waiting: Option<Waiting>,
}

impl<T> Child<T> {
    #[inline]
    pub(super) fn new(post: Arc<Post<T>>, scope: usize, task: Option<Task<()>>) -> Self {
        Self {
            post,
            scope,
            task,
            waiting: None,
        }
    }

    /// Stops the child, unless it has ended. The scope goes on without it.
    pub fn cancel(mut self) {
        self.post.is_cancelled.store(true, Ordering::Release);
        let runner = self.post.state.lock().runner.take();
        wake(runner);
        self.task = None;
    }
}

impl<T> Future for Child<T> {
    type Output = T;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<T> {
        let mut state = self.post.state.lock();
        match state.delivery.take() {
            Some(Delivery::Value(value)) => {
                drop(state);
                self.waiting = None;
                return Poll::Ready(value);
            }
            Some(Delivery::Nothing(status)) => {
                state.delivery = Some(Delivery::Nothing(status.clone()));
                drop(state);
                let is_live = status.adopt_orphan(cx.waker());
                assert!(
                    is_live,
                    "this `Child` has no value: its scope ended before it did"
                );
            }
            None => {
                let _stale = register(&mut state.reader, cx.waker());
                drop(state);
            }
        }
        self.waiting = waiting(self.scope);
        Poll::Pending
    }
}

impl<T> Drop for Child<T> {
    #[inline]
    fn drop(&mut self) {
        if let Some(task) = self.task.take() {
            task.detach();
        }
    }
}

impl<T> fmt::Debug for Child<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Child").finish_non_exhaustive()
    }
}
