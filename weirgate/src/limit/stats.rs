//! Snapshots of a limiter, and the changes that it reports.

use std::time::Duration;

use crate::error::Rejected;
use crate::owner::{Ending, Endings};
use crate::task::Drained;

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
    /// Whether work waits, and all of it for a rate or a pause.
    pub throttled: bool,
    /// Whether the [`breaker`](crate::LimiterBuilder::breaker) is open, or waits for a trial to succeed.
    pub breaker_open: bool,
    /// How all the work that has ended did so.
    pub totals: Totals,
}

/// A count for each way that work can end. Every piece of work is counted once.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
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
    /// Was refused with [`Rejected::Deadlock`].
    pub deadlock: u64,
    /// Was refused with [`Rejected::Throttled`].
    pub throttled: u64,
    /// Was refused with [`Rejected::Open`].
    pub open: u64,
    /// Was refused with [`Rejected::Unavailable`].
    pub unavailable: u64,
    /// Was dropped while it waited.
    pub withdrawn: u64,
}

impl Totals {
    /// These counts of work that never started, with those of the work that did.
    pub(crate) fn with(self, endings: Endings) -> Self {
        Self {
            completed: endings[Ending::Completed],
            failed: endings[Ending::Failed] + endings[Ending::FailedUnread],
            panicked: endings[Ending::Panicked],
            aborted: endings[Ending::Aborted],
            ..self
        }
    }

    pub(crate) fn count_refusal(&mut self, reason: Rejected) {
        *match reason {
            Rejected::Full => &mut self.full,
            Rejected::Closed => &mut self.closed,
            Rejected::Cancelled => &mut self.cancelled,
            Rejected::TimedOut => &mut self.timed_out,
            Rejected::Deadlock => &mut self.deadlock,
            Rejected::Throttled => &mut self.throttled,
            Rejected::Open => &mut self.open,
            Rejected::Unavailable => &mut self.unavailable,
        } += 1;
    }
}

/// What a named limiter tells its meter.
#[cfg_attr(not(feature = "metrics"), allow(dead_code))]
pub(super) enum Event<'a> {
    /// The state before an edit, and after it.
    Changed(&'a Stats, &'a Stats),
    /// Work has taken a slot with no edit, and so with no wait.
    StartedFast,
    EndedFast(Ending, Option<Duration>),
    /// A refusal without the lock.
    Shed,
    /// Work has its slot, and has waited this long.
    Waited(Duration),
    /// Work has given back a slot that it held for this long.
    Held(Duration),
    /// A stall has been warned of.
    Stalled,
    /// The watchdog has had a look.
    Checked,
    Drained(&'a Drained),
}
