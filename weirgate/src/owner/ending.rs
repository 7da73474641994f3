//! The ways in which work that has started can end.

use std::ops::Index;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Ending {
    Completed,
    Failed,
    /// It failed, and nobody was left to read the error.
    FailedUnread,
    Panicked,
    Aborted,
}

/// A count for each [`Ending`].
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Endings([u64; 5]);

impl Endings {
    #[inline]
    pub(crate) fn add(&mut self, ending: Ending, count: u64) {
        self.0[ending as usize] += count;
    }

    /// Work that ran to its end, whatever its result.
    pub(crate) fn finished(&self) -> u64 {
        self[Ending::Completed] + self[Ending::Failed] + self.faulted()
    }

    pub(crate) fn faulted(&self) -> u64 {
        self[Ending::FailedUnread] + self[Ending::Panicked]
    }
}

impl Index<Ending> for Endings {
    type Output = u64;

    fn index(&self, ending: Ending) -> &u64 {
        &self.0[ending as usize]
    }
}
