//! Waiting for several tasks at once.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::task::{Context, Poll};
use std::{fmt, mem};

use futures_core::future::BoxFuture;

use super::Task;
use crate::context::owned;
use crate::error::TaskError;

/// Waits for the first of `tasks` to end, and gives its index, its outcome and the others.
///
/// The others go on running, and keep their order. Each wake looks at every task, so for many tasks
/// prefer a [`scope`](crate::scope()).
///
/// ```
/// # #[tokio::main(flavor = "current_thread")] async fn main() {
/// let group = weirgate::TaskGroup::new();
/// let tasks = [group.spawn(std::future::pending()), group.spawn(async { 7 })];
/// let (index, outcome, others) = weirgate::any(tasks).await;
/// assert_eq!((index, outcome, others.len()), (1, Ok(7), 1));
/// # }
/// ```
///
/// # Panics
///
/// If there are no tasks.
///
/// # Cancel safety
///
/// Dropping the call cancels all the tasks. In a `select!` loop, keep the future and poll it again.
#[track_caller]
pub fn any<T>(tasks: impl IntoIterator<Item = Task<T>>) -> Any<T> {
    let tasks = Vec::from_iter(tasks);
    assert!(!tasks.is_empty(), "`tasks` must not be empty");
    Any { tasks }
}

/// The future of [`any`]. Dropping it cancels the tasks.
#[derive(Debug)]
#[must_use = "dropping this cancels the tasks"]
pub struct Any<T> {
    tasks: Vec<Task<T>>,
}

impl<T> Future for Any<T> {
    type Output = (usize, Result<T, TaskError>, Vec<Task<T>>);

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        assert!(!self.tasks.is_empty(), "`Any` polled after it ended");
        for (index, task) in self.tasks.iter_mut().enumerate() {
            if let Poll::Ready(outcome) = Pin::new(task).poll(cx) {
                drop(self.tasks.remove(index));
                return Poll::Ready((index, outcome, mem::take(&mut self.tasks)));
            }
        }
        Poll::Pending
    }
}

/// Gives the outcome of the first of `tasks` to end, good or bad, once the others are cancelled and
/// gone.
///
/// To pass over failures, use [`first_success`](crate::first_success).
///
/// ```
/// # #[tokio::main(flavor = "current_thread")] async fn main() {
/// let group = weirgate::TaskGroup::new();
/// let tasks = [group.spawn(std::future::pending()), group.spawn(async { 7 })];
/// assert_eq!(weirgate::race(tasks).await, Ok(7));
/// # }
/// ```
///
/// # Errors
///
/// The [`TaskError`] of the first task to end, if it gave no value.
///
/// # Panics
///
/// If there are no tasks.
///
/// # Cancel safety
///
/// Dropping the call cancels all the tasks.
#[track_caller]
pub fn race<T: Send + 'static>(tasks: impl IntoIterator<Item = Task<T>>) -> Race<T> {
    let any = any(tasks);
    Race(Box::pin(owned(async { any.await.1 })))
}

/// The future of [`race`]. Dropping it cancels the tasks.
#[must_use = "dropping this cancels the tasks"]
pub struct Race<T>(BoxFuture<'static, Result<T, TaskError>>);

impl<T> Future for Race<T> {
    type Output = Result<T, TaskError>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        self.0.as_mut().poll(cx)
    }
}

impl<T> fmt::Debug for Race<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Race").finish_non_exhaustive()
    }
}

/// Waits for the values of both tasks.
///
/// ```
/// # #[tokio::main(flavor = "current_thread")] async fn main() {
/// let group = weirgate::TaskGroup::new();
/// let both = weirgate::zip(group.spawn(async { 7 }), group.spawn(async { "seven" }));
/// assert_eq!(both.await, Ok((7, "seven")));
/// # }
/// ```
///
/// # Errors
///
/// The first [`TaskError`], as soon as the other task is cancelled and gone. An `Err` that a
/// task returns is a value like any other: to stop at one, use a [`scope`](crate::scope()).
///
/// # Cancel safety
///
/// Dropping the call cancels both tasks, and drops a value that is already there.
pub async fn zip<A, B>(a: Task<A>, b: Task<B>) -> Result<(A, B), TaskError> {
    owned(try_join(a, b)).await
}

/// Both values, or the first error in time.
pub(super) async fn try_join<A, B>(
    a: impl Future<Output = Result<A, TaskError>>,
    b: impl Future<Output = Result<B, TaskError>>,
) -> Result<(A, B), TaskError> {
    let (mut a, mut b) = (pin!(a), pin!(b));
    let (mut first, mut second) = (None, None);
    poll_fn(|cx| {
        if first.is_none()
            && let Poll::Ready(value) = a.as_mut().poll(cx)?
        {
            first = Some(value);
        }
        if second.is_none()
            && let Poll::Ready(value) = b.as_mut().poll(cx)?
        {
            second = Some(value);
        }
        if first.is_none() || second.is_none() {
            return Poll::Pending;
        }
        Poll::Ready(Ok(first.take().zip(second.take()).expect("both are there")))
    })
    .await
}
