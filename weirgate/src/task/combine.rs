//! Waiting for several tasks at once.

use std::marker::PhantomData;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::{fmt, mem};

use futures_core::future::BoxFuture;

use super::deferred::{Deferred, Get};
use super::handle::Task;
use super::join::try_join;
use crate::error::TaskError;
use crate::owner::owned;

/// A [`Task`] or a [`Deferred`], whose value is a `T`: what [`any`] and [`race`] take.
pub trait Running<T>:
    IntoFuture<Output = Result<T, TaskError>, IntoFuture: Unpin> + Sealed
{
    #[doc(hidden)]
    fn from_future(future: Self::IntoFuture) -> Self;
}

#[allow(unnameable_types, reason = "sealed")]
pub trait Sealed {}
impl<T> Sealed for Task<T> {}
impl<T> Sealed for Deferred<T> {}

impl<T> Running<T> for Task<T> {
    fn from_future(task: Self) -> Self {
        task
    }
}

impl<T: Clone + Send + Sync + 'static> Running<T> for Deferred<T> {
    fn from_future(get: Get<T>) -> Self {
        get.deferred
    }
}

/// Waits for the first of `tasks` to end, and gives its index, its outcome and the others.
///
/// They may be [`Task`]s or [`Deferred`]s. The others go on running, and keep their order. Each wake looks at every task, so for many tasks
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
#[doc(alias = "awaitAny")]
pub fn any<T, R: Running<T>>(tasks: impl IntoIterator<Item = R>) -> Any<T, R> {
    let tasks = Vec::from_iter(tasks.into_iter().map(R::into_future));
    assert!(!tasks.is_empty(), "`tasks` must not be empty");
    let value = PhantomData;
    Any { tasks, value }
}

/// The future of [`any`]. Dropping it cancels the tasks.
#[must_use = "dropping this cancels the tasks"]
pub struct Any<T, R: Running<T> = Task<T>> {
    tasks: Vec<R::IntoFuture>,
    value: PhantomData<fn() -> T>,
}

impl<T, R: Running<T>> fmt::Debug for Any<T, R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Any").finish_non_exhaustive()
    }
}

impl<T, R: Running<T>> Future for Any<T, R> {
    type Output = (usize, Result<T, TaskError>, Vec<R>);

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        assert!(!self.tasks.is_empty(), "`Any` polled after it ended");
        for (index, task) in self.tasks.iter_mut().enumerate() {
            if let Poll::Ready(outcome) = Pin::new(task).poll(cx) {
                drop(self.tasks.remove(index));
                let others = mem::take(&mut self.tasks).into_iter().map(R::from_future);
                return Poll::Ready((index, outcome, others.collect()));
            }
        }
        Poll::Pending
    }
}

/// Gives the outcome of the first of `tasks` to end, good or bad, once the others are cancelled and
/// gone.
///
/// A [`Deferred`] that loses is dropped, so it runs on if it has other clones. To pass over failures, use [`first_success`](crate::first_success).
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
#[doc(alias = "awaitAnyAndCancelOthers")]
pub fn race<T, R>(tasks: impl IntoIterator<Item = R>) -> Race<T>
where
    T: Send + 'static,
    R: Running<T, IntoFuture: Send> + 'static,
{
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

opaque_debug!(Race<T>);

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
