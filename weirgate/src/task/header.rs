//! The part of a job that does not depend on its type, and what a job asks of its keeper.

use std::sync::Arc;
use std::task::Waker;

use super::{Home, JobRef, Quota};
use crate::context::{Bounds, Link, Signal};
use crate::sync::{AtomicU8, AtomicU64, AtomicUsize, Ordering};

/// The work is to be dropped.
pub(super) const STOP: u8 = 1;
/// Nobody will read the outcome.
pub(super) const UNWATCHED: u8 = 2;

/// The outcome has been published.
pub(super) const ENDED: u8 = 4;

/// The outcome was stored for a task that nobody was awaiting yet.
pub(super) const QUIET: u8 = 8;

/// How work that had a slot gave it up.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Ending {
    Completed,
    Failed,
    Panicked,
    Aborted,
}

/// What a worker does once its job has ended.
pub(crate) enum Next {
    /// Run the job that takes over the slot.
    Run(JobRef),
    /// Run a job from the line, in the turn that a new worker would have had.
    YieldAndRun(JobRef),
    Linger,
    Exit,
}

/// What admits jobs and keeps count of them.
pub(crate) trait Keeper: Send + Sync {
    /// Takes the job out of the queue. False if it is no longer there.
    fn withdraw(&self, job: &Header) -> bool;

    /// Frees the job's slot. `worker` is given if the job's worker can take another job.
    fn finished(&self, job: &Header, ending: Ending, worker: Option<&Waker>) -> Next;

    /// Ends the lingering of the worker that ran `last`, with the job it was given meanwhile.
    fn collect(&self, last: &Header) -> Option<JobRef>;

    /// The cancel signal that its jobs see, if it has one for them all.
    fn signal(&self) -> Option<&Signal> {
        None
    }

    /// See [`Crew::hire`](super::Crew::hire).
    fn hire(&self, quota: Quota, hired: &mut Vec<JobRef>) -> bool;
}

pub(crate) struct Header {
    pub(crate) home: Home,
    pub(super) keeper: Option<Arc<dyn Keeper>>,
    pub(super) link: Option<Link>,
    // Where the keeper has filed the job, while it waits and while it runs. Both are used only
    // under the keeper's lock.
    ticket: AtomicU64,
    seat: AtomicUsize,
    flags: AtomicU8,
}

impl Header {
    #[inline]
    pub(super) fn new(home: Home, keeper: Option<Arc<dyn Keeper>>, link: Option<Link>) -> Self {
        Self {
            home,
            keeper,
            link,
            ticket: AtomicU64::new(u64::MAX),
            seat: AtomicUsize::new(usize::MAX),
            flags: AtomicU8::new(0),
        }
    }

    #[inline]
    pub(crate) fn ticket(&self) -> u64 {
        self.ticket.load(Ordering::Relaxed)
    }

    #[inline]
    pub(crate) fn set_ticket(&self, ticket: u64) {
        self.ticket.store(ticket, Ordering::Relaxed);
    }

    #[inline]
    pub(super) fn seat(&self) -> usize {
        self.seat.load(Ordering::Relaxed)
    }

    #[inline]
    pub(super) fn set_seat(&self, seat: usize) {
        self.seat.store(seat, Ordering::Relaxed);
    }

    #[inline]
    pub(super) fn was_seated(&self) -> bool {
        self.seat() != usize::MAX
    }

    #[inline]
    pub(crate) fn has_bounds(&self) -> bool {
        self.link.is_some()
    }

    /// The bounds that the job inherited.
    #[inline]
    pub(crate) fn bounds(&self) -> Option<Bounds> {
        self.link.clone().map(Bounds::behind)
    }

    #[inline]
    pub(super) fn is_stopped(&self) -> bool {
        self.flags.load(Ordering::Acquire) & STOP != 0
    }

    #[inline]
    pub(super) fn is_unwatched(&self) -> bool {
        self.flags.load(Ordering::Acquire) & UNWATCHED != 0
    }

    #[inline]
    pub(super) fn has_ended(&self) -> bool {
        self.flags.load(Ordering::Acquire) & ENDED != 0
    }

    #[inline]
    pub(super) fn ended_quietly(&self) -> bool {
        self.flags.load(Ordering::Relaxed) & QUIET != 0
    }

    #[inline]
    pub(super) fn was_queued(&self) -> bool {
        self.ticket() != u64::MAX
    }

    #[inline]
    pub(super) fn keeper_id(&self) -> usize {
        match &self.keeper {
            Some(keeper) => Arc::as_ptr(keeper).addr(),
            None => usize::MAX,
        }
    }

    /// Callers hold the job's lock, so this needs no atomic update.
    #[inline]
    pub(super) fn raise(&self, flags: u8) {
        let raised = self.flags.load(Ordering::Relaxed) | flags;
        self.flags.store(raised, Ordering::Release);
    }
}
