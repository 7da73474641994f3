//! A snapshot of a subject.

/// A subject at one instant.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct SubjectStats {
    /// The live subscriptions.
    pub subscribers: usize,
    /// How many values the slowest reader is behind.
    pub buffered: usize,
    /// The most that it may be behind.
    pub capacity: usize,
    /// The calls to `emit` that are waiting for room.
    pub waiting: usize,
    /// All values emitted.
    pub emitted: u64,
    /// Those of them that were emitted with no subscriber.
    pub unheard: u64,
    /// The values that readers of a lossy subject have missed, summed over the readers.
    pub lagged: u64,
    /// Whether the subject has completed, failed or been abandoned.
    pub closed: bool,
}
