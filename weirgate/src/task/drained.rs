//! The account of a shutdown.

use std::time::Duration;

/// How long a shutdown waits, once its grace is over, for the work it stopped to be dropped.
pub(crate) const SETTLE: Duration = Duration::from_millis(100);

/// What became of the work that a shutdown found.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Drained {
    /// Work that ran to its end within the grace, whatever its result.
    pub finished: u64,
    /// Queued work that never started.
    pub cancelled: u64,
    /// Tasks that were stopped when the grace ended.
    pub aborted: u64,
    /// Work that cannot be stopped from outside and was still running when the grace ended.
    pub abandoned: u64,
    /// The time spent waiting for work to end.
    pub drain_time: Duration,
    /// The time spent cancelling the queue.
    pub cancel_time: Duration,
}

impl Drained {
    /// Whether all of the work finished.
    pub fn is_clean(&self) -> bool {
        self.cancelled == 0 && self.aborted == 0 && self.abandoned == 0
    }
}
