//! The handle that owns a running job.

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use tokio::task::coop;

use super::JobRef;
use super::outcome::JobOutput;
use crate::error::TaskError;

/// Work that runs on its own for as long as this handle is held.
///
/// Await the task for its outcome. Dropping it cancels the work, and [`detach`](Self::detach) lets
/// the work go on without it. The outcome arrives only after the work, and all the work that it
/// cancelled, has been dropped.
///
/// ```
/// # #[tokio::main(flavor = "current_thread")] async fn main() {
/// let limiter = weirgate::Limiter::new(8, 64);
/// let task = limiter.submit(async { 6 * 7 });
/// assert_eq!(task.await, Ok(42));
/// # }
/// ```
///
/// # Cancel safety
///
/// Awaiting `&mut task` is cancel safe: the work goes on, and its outcome is kept.
#[must_use = "dropping a `Task` cancels its work; await it, keep it or call `detach`"]
pub struct Task<T> {
    /// `None` once the outcome has been taken.
    job: Option<Arc<dyn JobOutput<T>>>,
}

impl<T> Task<T> {
    pub(super) fn new(job: Arc<dyn JobOutput<T>>) -> Self {
        Self { job: Some(job) }
    }

    pub(super) fn job(&self) -> Option<JobRef> {
        self.job.clone().map(|job| job as JobRef)
    }

    /// Stops the work when awaited, and returns once it has been dropped.
    ///
    /// Gives `None` if the work was stopped, and its outcome if it had ended first. A running
    /// [`Pool`](crate::Pool) job cannot be stopped: it is signalled, and this gives `None` at once.
    pub async fn cancel(self) -> Option<Result<T, TaskError>> {
        if !self.job()?.abort(None) {
            return None;
        }
        Some(self.await).filter(|outcome| !matches!(outcome, Err(TaskError::Aborted)))
    }

    /// Lets the work run to its end without this handle. A panic in it is logged through `tracing`.
    ///
    /// The work stays under its limiter, pool or group, whose shutdown waits for it. It keeps its
    /// span and values, and loses its caller's deadline and cancel signal.
    pub fn detach(mut self) {
        if let Some(job) = self.job.take() {
            job.detach();
        }
    }

    /// Whether the work has ended, or was refused.
    pub fn is_finished(&self) -> bool {
        self.job.as_ref().is_none_or(|job| job.header().has_ended())
    }
}

impl<T> Future for Task<T> {
    type Output = Result<T, TaskError>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let budget = ready!(coop::poll_proceed(cx));
        let job = self.job.as_ref().expect("`Task` polled after it ended");
        let outcome = ready!(job.poll_outcome(cx));
        budget.made_progress();
        self.job = None;
        Poll::Ready(outcome)
    }
}

impl<T> Drop for Task<T> {
    fn drop(&mut self) {
        if let Some(job) = self.job.take() {
            job.discard();
        }
    }
}

impl<T> fmt::Debug for Task<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let finished = self.is_finished();
        f.debug_struct("Task").field("finished", &finished).finish()
    }
}
