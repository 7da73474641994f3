//! Jobs that wait for a slot, and the one way in which a Tokio task is reused.
//!
//! A task whose job has ended yields, and then runs the job that takes over its slot. The yield
//! gives that job a fresh budget and keeps jobs in order. It also lets a task that the last job woke
//! go first: Tokio keeps that one where other threads cannot steal it.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use tokio::time::Instant;

use super::executor::Executor;
use crate::error::{Rejected, TaskError};
use crate::owner::{Ending, NodeRef};
use crate::queue::Ticket;
use crate::trampoline;
use crate::watch::probe::{Need, Waiting};

/// What gives out slots to jobs: a limiter, or a scope's limit.
pub(crate) trait JobQueue: Send + Sync {
    /// Takes a job out of the queue, if it is still there.
    fn withdraw(&self, ticket: Ticket) -> Option<QueuedJob>;

    /// Frees the slot of the job that was given `id`. The caller starts the job that takes it over,
    /// if a job does. The job `is_late` if a deadline has dropped it.
    fn release(&self, id: u64, ending: Ending, hold: &Hold, is_late: bool) -> Option<QueuedJob>;

    /// A job that was [marked as reserved](QueuedJob::mark_reserved) is about to be polled.
    fn start(&self) -> Option<Start> {
        None
    }

    /// What a job that is queued waits for.
    fn need(&self, waiting: Waiting) -> Need;
}

/// What work that has a slot keeps, to give it back with.
#[derive(Clone, Copy)]
pub(crate) enum Hold {
    Plain,
    /// The time is measured from this instant.
    Timed(Instant),
    /// It has reserved quotas, and has yet to start.
    Reserved,
    Started(Start),
}

/// What work spent of a limiter's quotas.
#[derive(Clone, Copy)]
pub(crate) struct Start {
    pub(crate) at: Instant,
    /// Counts the starts, from 1.
    pub(crate) number: u64,
    pub(crate) cost: u64,
}

impl Hold {
    #[inline]
    pub(crate) fn since(&self) -> Option<Instant> {
        match *self {
            Self::Timed(at) | Self::Started(Start { at, .. }) => Some(at),
            Self::Plain | Self::Reserved => None,
        }
    }
}

/// Where a job gets its slot, and then runs.
pub(crate) struct Route {
    pub(crate) queue: Arc<dyn JobQueue>,
    /// What the queue knows the job by.
    pub(crate) id: u64,
    pub(crate) executor: Executor,
    pub(crate) is_timed: bool,
}

/// A job of any type. Its output is the job that takes over its slot.
pub(super) trait AnyJob: Future<Output = Option<QueuedJob>> + Send {
    fn node(&self) -> &NodeRef;

    /// `None` unless it was made for a queue.
    fn executor(&self) -> Option<&Executor>;

    /// Has the job free a slot when it ends.
    fn give_slot(self: Pin<&mut Self>);

    fn mark_reserved(self: Pin<&mut Self>);

    /// Ends the job without running it further.
    fn fail(self: Pin<&mut Self>, error: TaskError);
}

/// A job that has not started. Dropping it ends it as aborted, which runs user code: hold no lock.
pub(crate) struct QueuedJob(Option<Pin<Box<dyn AnyJob>>>);

impl QueuedJob {
    #[inline(always)]
    pub(super) fn new(job: impl AnyJob + 'static) -> Self {
        Self(Some(Box::pin(job)))
    }

    #[inline]
    fn get(&self) -> &dyn AnyJob {
        &**self.0.as_ref().expect("taken only at its end")
    }

    #[inline]
    fn get_mut(&mut self) -> Pin<&mut dyn AnyJob> {
        self.0.as_mut().expect("taken only at its end").as_mut()
    }

    #[inline]
    fn executor(&self) -> &Executor {
        self.get().executor().expect("it was made for a queue")
    }

    #[inline]
    pub(crate) fn node(&self) -> &NodeRef {
        self.get().node()
    }

    /// Has the job tell its queue when it starts.
    pub(crate) fn mark_reserved(&mut self) {
        self.get_mut().mark_reserved();
    }

    pub(crate) fn refuse(mut self, reason: Rejected) {
        self.node().stop();
        if let Some(mut job) = self.0.take() {
            trampoline::run(move || job.as_mut().fail(reason.into()));
        }
    }

    /// Runs a job that has a slot on a new Tokio task.
    #[inline]
    pub(crate) fn spawn(self) {
        let executor = self.executor().clone();
        self.spawn_on(&executor);
    }

    pub(super) fn spawn_on(mut self, executor: &Executor) {
        self.get_mut().give_slot();
        executor.spawn(Runner(self));
    }
}

impl Drop for QueuedJob {
    #[inline]
    fn drop(&mut self) {
        if let Some(job) = self.0.take() {
            trampoline::run(|| drop(job));
        }
    }
}

/// The Tokio task of a job, and of those that take over its slot.
struct Runner(QueuedJob);

impl Future for Runner {
    type Output = ();

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        let next = ready!(self.0.get_mut().poll(cx));
        let can_go_on = next
            .as_ref()
            .is_some_and(|it| it.executor().is(self.0.executor()));
        self.0.0 = None;
        match next {
            Some(next) if can_go_on => {
                self.0 = next;
                self.0.get_mut().give_slot();
                return yield_to_others(cx);
            }
            Some(next) => next.spawn(),
            None => {}
        }
        Poll::Ready(())
    }
}

/// Sends the task to the back of its run queue, where other threads can steal it.
#[inline]
pub(crate) fn yield_to_others<T>(cx: &mut Context<'_>) -> Poll<T> {
    cx.waker().wake_by_ref();
    Poll::Pending
}
