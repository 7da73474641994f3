//! Snapshots of a limiter.

use crate::error::Rejected;
use crate::task::Ending;

/// A limiter at one instant.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// The most that may run at once.
    pub limit: usize,
    /// Slots in use. Above `limit` only after a cut, or for work that is heavier than the limit.
    pub active: usize,
    /// Work that is waiting for a slot.
    pub queued: usize,
    /// Free slots.
    pub remaining_active: usize,
    /// Free places in the queue.
    pub remaining_queue: usize,
    /// Whether new work is refused.
    pub closed: bool,
    /// How all the work that has ended did so.
    pub totals: Totals,
}

/// A count for each way that work can end. Every piece of work is counted once.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
#[repr(C)]
pub struct Totals {
    /// Ran to its end.
    pub completed: u64,
    /// Ran to its end, and was reported as a failure.
    pub failed: u64,
    /// Panicked.
    pub panicked: u64,
    /// Was dropped while it had a slot.
    pub aborted: u64,
    /// Was refused with [`Rejected::Full`].
    pub full: u64,
    /// Was refused with [`Rejected::Closed`].
    pub closed: u64,
    /// Was refused with [`Rejected::Cancelled`].
    pub cancelled: u64,
    /// Was refused with [`Rejected::TimedOut`].
    pub timed_out: u64,
    /// Was dropped while it waited.
    pub withdrawn: u64,
}

impl Totals {
    pub(crate) fn count_ending(&mut self, ending: Ending) {
        *match ending {
            Ending::Completed => &mut self.completed,
            Ending::Failed => &mut self.failed,
            Ending::Panicked => &mut self.panicked,
            Ending::Aborted => &mut self.aborted,
        } += 1;
    }

    pub(crate) fn count_refusal(&mut self, reason: Rejected) {
        *match reason {
            Rejected::Full => &mut self.full,
            Rejected::Closed => &mut self.closed,
            Rejected::Cancelled => &mut self.cancelled,
            Rejected::TimedOut => &mut self.timed_out,
        } += 1;
    }

    /// Work that ran to its end, whatever its result.
    pub(crate) fn finished(&self) -> u64 {
        self.completed + self.failed + self.panicked
    }
}
