//! What scopes, groups and pools ask of the limiter that admits their work.

use std::sync::Arc;
use std::task::{Context, Poll};

use super::Limiter;
use super::claim::Claim;
use super::gate::Gate;
use crate::context::{Hold, Signal};
use crate::task::{Job, Setup, Task};

/// A place in the queue that was taken at the call, and then the slot that it waited for.
pub(crate) struct Turn(Claim<Arc<Gate>>);

impl Turn {
    /// Ready while the slot is held. A turn that is refused never is.
    #[inline]
    pub(crate) fn poll(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        self.0.poll_turn(cx.waker())
    }
}

impl Limiter {
    /// The cancel signal of all jobs that start from now on.
    pub(crate) fn signal(&self) -> &Signal {
        self.gate.signal.get_or_init(Signal::default)
    }

    /// Joins the queue now, whatever the context's deadline.
    pub(crate) fn take_turn(&self) -> Turn {
        let mut claim = Claim::new(self.gate.clone());
        claim.join_now();
        Turn(claim)
    }

    /// True if a slot is known to be free. One may be even if not.
    #[inline]
    pub(crate) fn has_free_slot(&self) -> bool {
        self.gate.has_free_slot()
    }

    /// Lets another use the slot of work that is only waiting.
    pub(crate) fn lend_slot(&self) {
        self.gate.edit(|ledger, _| ledger.limit += 1);
    }

    /// Undoes one `lend_slot`.
    pub(crate) fn recall_slot(&self) {
        self.gate.edit(|ledger, _| ledger.limit -= 1);
    }

    #[inline]
    pub(crate) fn submit_as<F>(&self, future: F, setup: Setup) -> Task<F::Output>
    where
        F: Future + Send + 'static,
        F::Output: Send + 'static,
    {
        self.gate.submit(future, setup)
    }

    /// As `submit_as`, but waits for room where that would be refused as `Full`, with no deadline.
    ///
    /// The caller must bound how many of its jobs wait like this.
    pub(crate) fn submit_when_room<F>(&self, future: F, setup: Setup) -> Task<F::Output>
    where
        F: Future + Send + 'static,
        F::Output: Send + 'static,
    {
        let (job, task) = Job::create(future, setup, Some(self.gate.clone()));
        self.gate.admit_when_room(job);
        task
    }

    pub(crate) fn is_closed(&self) -> bool {
        self.gate.peek(|ledger| ledger.closed)
    }

    /// Closes, and cancels submitted work as dropping each of its tasks would.
    pub(crate) fn abort_all(&self) {
        self.close();
        for job in self.gate.peek(|ledger| ledger.crew.jobs()) {
            job.abort(Hold::current());
        }
    }
}
