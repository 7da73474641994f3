//! How a job's outcome reaches its [`Task`](super::Task), or is given up.

use std::cell::Cell;
use std::mem;
use std::sync::Arc;
use std::task::{Context as PollContext, Poll, Waker};

use super::header::{ENDED, QUIET, UNWATCHED};
use super::job::{AnyJob, Extras, Job, Stage, State};
use crate::context::{Hold, Owner};
use crate::error::{Panic, TaskError};
use crate::slots::yield_task;
use crate::sync::{MutexGuard, per_thread, register, wake};

per_thread! {
    /// The keeper of the queued job whose outcome this thread took last.
    ///
    /// A caller that works through a row of queued tasks would be woken for each. It yields once
    /// instead, so that the workers get ahead and it collects several outcomes in a turn.
    static LAST_COLLECTED: Cell<usize> = Cell::new(0);
}

/// A job, as its task sees it.
pub(super) trait JobOutput<T>: AnyJob {
    fn poll_outcome(&self, cx: &mut PollContext<'_>) -> Poll<Result<T, TaskError>>;

    /// Gives up the outcome, and lets the work go on.
    fn detach(&self);

    /// Gives up the outcome, and stops the work.
    fn discard(self: Arc<Self>);
}

impl<F: Future> Job<F> {
    /// Hands the outcome to the task. `owner` may still count work that the job cancelled.
    ///
    /// Gives the worker its waker back.
    #[inline]
    pub(super) fn publish(
        &self,
        outcome: Result<F::Output, TaskError>,
        owner: &mut Owner,
    ) -> Option<Waker> {
        let mut extras = None;
        if !owner.is_untouched() {
            let mut unsettled = Owner::default();
            unsettled.enter(|| owner.bequeath_to_current());
            extras = Some(Box::new(Extras {
                unsettled,
                ..Extras::default()
            }));
        }
        let mut state = self.state.lock();
        let mut unread = None;
        let stage = mem::replace(&mut state.stage, Stage::Gone);
        match self.header.is_unwatched() {
            true => unread = Some(outcome),
            false => state.stage = Stage::Ended(outcome),
        }
        let listener = state.listener.take();
        let is_quiet = listener.is_none() && unread.is_none();
        let flags = if is_quiet { ENDED | QUIET } else { ENDED };
        self.header.raise(flags);
        let extras = mem::replace(&mut state.extras, extras);
        drop(state);

        if let Some(outcome) = unread {
            Panic::contain(|| owner.enter(|| discard(outcome)));
        }
        for canceller in extras.iter().flat_map(|extras| &extras.cancellers) {
            owner.bequeath(canceller);
        }
        wake(listener);
        match stage {
            Stage::Running(worker) => Some(worker),
            _ => None,
        }
    }

    /// Gives up the outcome, which may be there already.
    pub(super) fn unwatch(&self, mut state: MutexGuard<'_, State<F>>) {
        self.header.raise(UNWATCHED);
        if let Some(outcome) = state.take_outcome() {
            let _extras = state.extras.take();
            drop(state);
            discard(outcome);
        }
    }
}

impl<F: Future> State<F> {
    #[inline]
    fn take_outcome(&mut self) -> Option<Result<F::Output, TaskError>> {
        if let Stage::Ended(_) = self.stage
            && let Stage::Ended(outcome) = mem::replace(&mut self.stage, Stage::Gone)
        {
            return Some(outcome);
        }
        None
    }
}

/// Drops an outcome that nobody will read, but not in silence.
pub(super) fn discard<T>(outcome: Result<T, TaskError>) {
    match outcome {
        Err(TaskError::Panicked(panic)) => panic.log(),
        Err(TaskError::Rejected(reason)) => tracing::debug!(%reason, "unwatched task never ran"),
        Ok(_) | Err(TaskError::Aborted) => {}
    }
}

impl<F> JobOutput<F::Output> for Job<F>
where
    F: Future + Send + 'static,
    F::Output: Send + 'static,
{
    fn poll_outcome(&self, cx: &mut PollContext<'_>) -> Poll<Result<F::Output, TaskError>> {
        let follows_another =
            LAST_COLLECTED.with(|last| last.replace(0)) == self.header.keeper_id();
        if follows_another && !self.header.has_ended() {
            yield_task(cx);
            return Poll::Pending;
        }
        let mut state = self.state.lock();
        if let Stage::Ended(_) = state.stage
            && let Some(mut extras) = state.extras.take()
        {
            drop(state);
            let is_settled = extras.unsettled.poll_settled(cx).is_ready();
            state = self.state.lock();
            if !is_settled {
                state.extras = Some(extras);
                return Poll::Pending;
            }
        }
        if let Some(outcome) = state.take_outcome() {
            if self.header.was_queued() {
                LAST_COLLECTED.with(|last| last.set(self.header.keeper_id()));
            }
            return Poll::Ready(outcome);
        }
        let _stale = register(&mut state.listener, cx.waker());
        drop(state);
        Poll::Pending
    }

    fn detach(&self) {
        if let Some(link) = &self.header.link {
            link.cut();
        }
        self.unwatch(self.state.lock());
    }

    fn discard(self: Arc<Self>) {
        self.stop(UNWATCHED, Hold::current);
    }
}
