//! The handle that owns a running job.

use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use tokio::task::coop;

use super::outcome::TaskNode;
use crate::error::TaskError;
use crate::owner::{self, NodeRef};
use crate::queue::Ticket;
use crate::watch::probe::{self, Need, Waiting};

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
    /// `None` once the outcome has been taken or given up.
    job: Option<TaskNode<T>>,
    /// The job's place in its queue, if it had to wait.
    ticket: Option<Ticket>,
}

impl<T> Task<T> {
    #[inline]
    pub(super) fn new(job: TaskNode<T>) -> Self {
        let (job, ticket) = (Some(job), None);
        Self { job, ticket }
    }

    /// Lets a cancel take the job out of its queue.
    #[inline]
    pub(crate) fn queued_at(mut self, ticket: Option<Ticket>) -> Self {
        self.ticket = ticket;
        self
    }

    pub(super) fn node(&self) -> Option<NodeRef> {
        self.job.as_ref().map(|job| (job.erase)(job.node.clone()))
    }

    /// What awaiting this waits for.
    pub(super) fn need(&self) -> Need {
        let Some(TaskNode { node, .. }) = &self.job else {
            return Need::Unknown;
        };
        match node.data.route.as_ref().zip(self.ticket) {
            Some((route, ticket)) if node.is_queued() => route.queue.need(Waiting {
                since: node.origin.since,
                ticket,
                site: node.site,
            }),
            _ => node.need(),
        }
    }

    /// Gets the work dropped, with `stop` if that can be waited for. False if it cannot.
    fn stop(&self, stop: impl FnOnce(&NodeRef)) -> bool {
        let (Some(job), Some(node)) = (&self.job, self.node()) else {
            return false;
        };
        let route = job.node.data.route.as_ref();
        let unstarted = route
            .zip(self.ticket)
            .and_then(|(it, ticket)| it.queue.withdraw(ticket));
        let can_wait = unstarted.is_some() || !route.is_some_and(|it| it.executor.is_pool());
        match can_wait {
            true => stop(&node),
            false => node.stop(),
        }
        can_wait
    }

    /// Stops the work when awaited, and returns once it has been dropped.
    ///
    /// Gives `None` if the work was stopped, and its outcome if it had ended first. A running
    /// [`Pool`](crate::Pool) job cannot be stopped: it is signalled, and this gives `None` at once.
    pub async fn cancel(self) -> Option<Result<T, TaskError>> {
        let has_ended = self.job.as_ref()?.node.has_left();
        if !has_ended && !self.stop(|node| node.stop()) {
            return None;
        }
        Some(self.await).filter(|outcome| !matches!(outcome, Err(TaskError::Aborted)))
    }

    /// Lets the work run to its end without this handle.
    ///
    /// The work stays under its limiter, pool or group, whose shutdown waits for it. It keeps its
    /// span and values, and loses its caller's deadline and cancel signal. A panic in it is logged
    /// through `tracing`, and so is an `Err` under [`try_submit`](crate::Limiter::try_submit) or
    /// [`try_spawn`](crate::TaskGroup::try_spawn).
    pub fn detach(mut self) {
        if let Some(TaskNode { node, .. }) = self.job.take() {
            if let Some(link) = &node.data.link {
                link.set_parent(None);
            }
            if let Some(unread) = node.take() {
                node.discard(unread);
            }
        }
    }

    /// Whether the work has ended, or was refused.
    ///
    /// Its slot is free by then. So on another thread, a limiter can be idle an instant earlier.
    pub fn is_finished(&self) -> bool {
        self.job.as_ref().is_none_or(|job| job.node.has_left())
    }
}

impl<T> Future for Task<T> {
    type Output = Result<T, TaskError>;

    #[inline]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let job = self.job.as_ref().expect("`Task` polled after it ended");
        let budget = ready!(coop::poll_proceed(cx));
        if !job.node.has_left()
            && probe::with_real_waker(cx, |cx| job.node.poll_left(cx.waker())).is_pending()
        {
            probe::note(cx, || [self.need()]);
            return Poll::Pending;
        }
        let outcome = job.node.take().expect("it is stored before the job leaves");
        budget.made_progress();
        self.job = None;
        Poll::Ready(outcome)
    }
}

impl<T> Drop for Task<T> {
    #[inline]
    fn drop(&mut self) {
        let Some(TaskNode { node, .. }) = &self.job else {
            return;
        };
        let unread = node.take();
        if !node.has_left() {
            self.stop(owner::cancel);
        }
        if let Some(unread) = unread {
            node.discard(unread);
        }
    }
}

impl<T> fmt::Debug for Task<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let finished = self.is_finished();
        f.debug_struct("Task").field("finished", &finished).finish()
    }
}
