//! The handle that owns a running job.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::{fmt, mem};

use tokio::task::coop;

use super::outcome::{JobOutput, discard};
use super::{Job, JobRef, Setup, backlog};
use crate::budget::poll_step;
use crate::context::Owner;
use crate::error::{Panic, Rejected, TaskError};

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
    state: State<T>,
}

enum State<T> {
    Job(Arc<dyn JobOutput<T>>),
    /// It was refused at the call, and needed no job.
    Refused(Rejected),
    /// The outcome has been taken or given up.
    Spent,
}

impl<T> Task<T> {
    pub(super) fn new(job: Arc<dyn JobOutput<T>>) -> Self {
        let state = State::Job(job);
        Self { state }
    }

    /// Drops `future`, and gives the task that says why. Call only if the backlog has room.
    #[inline]
    pub(crate) fn refused<F>(future: F, mut setup: Setup, reason: Rejected) -> Self
    where
        F: Future<Output = T>,
        T: Send + 'static,
    {
        let mut owner = Owner::default();
        let drop_work = || owner.enter(|| setup.context.enter(|| drop(future)));
        let dropped = backlog::run_now(|| Panic::catch(drop_work));
        if dropped.is_ok() && owner.is_untouched() {
            let state = State::Refused(reason);
            return Self { state };
        }
        let error = dropped.map_or_else(TaskError::Panicked, |()| reason.into());
        Job::failed(error, setup, &mut owner)
    }

    pub(super) fn job(&self) -> Option<JobRef> {
        match &self.state {
            State::Job(job) => Some(job.clone()),
            State::Refused(_) | State::Spent => None,
        }
    }

    /// Gives up the outcome, and hands back the job that may still make one.
    #[inline]
    fn give_up(&mut self) -> Option<Arc<dyn JobOutput<T>>> {
        match mem::replace(&mut self.state, State::Spent) {
            State::Job(job) => return Some(job),
            State::Refused(reason) => discard::<T>(Err(reason.into())),
            State::Spent => {}
        }
        None
    }

    /// Stops the work when awaited, and returns once it has been dropped.
    ///
    /// Gives `None` if the work was stopped, and its outcome if it had ended first. A running
    /// [`Pool`](crate::Pool) job cannot be stopped: it is signalled, and this gives `None` at once.
    pub async fn cancel(self) -> Option<Result<T, TaskError>> {
        match &self.state {
            State::Job(job) if !job.clone().abort(None) => return None,
            State::Spent => return None,
            State::Job(_) | State::Refused(_) => {}
        }
        Some(self.await).filter(|outcome| !matches!(outcome, Err(TaskError::Aborted)))
    }

    /// Lets the work run to its end without this handle. A panic in it is logged through `tracing`.
    ///
    /// The work stays under its limiter, pool or group, whose shutdown waits for it. It keeps its
    /// span and values, and loses its caller's deadline and cancel signal.
    pub fn detach(mut self) {
        if let Some(job) = self.give_up() {
            job.detach();
        }
    }

    /// Whether the work has ended, or was refused.
    pub fn is_finished(&self) -> bool {
        match &self.state {
            State::Job(job) => job.header().has_ended(),
            State::Refused(_) | State::Spent => true,
        }
    }
}

impl<T> Future for Task<T> {
    type Output = Result<T, TaskError>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let outcome = match &self.state {
            State::Job(job) => {
                let budget = ready!(coop::poll_proceed(cx));
                let outcome = ready!(job.poll_outcome(cx));
                budget.made_progress();
                outcome
            }
            State::Refused(reason) => {
                ready!(poll_step(cx));
                Err(TaskError::Rejected(*reason))
            }
            State::Spent => panic!("`Task` polled after it ended"),
        };
        self.state = State::Spent;
        Poll::Ready(outcome)
    }
}

impl<T> Drop for Task<T> {
    fn drop(&mut self) {
        if let Some(job) = self.give_up() {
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
