//! A snapshot of a subject.

use super::cursor::Cursor;
use super::hub::Hub;
use crate::sync::Ordering;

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
    /// Whether the subject has had its terminal.
    pub closed: bool,
}

impl<T, E> Hub<T, E> {
    pub(super) fn stats(&self) -> SubjectStats {
        let state = self.state.lock();
        let floor = self.floor.load(Ordering::Relaxed);
        let positions = || state.cursors.iter().map(Cursor::position);
        let slowest = positions().min().unwrap_or(state.log.tail()).max(floor);
        let not_yet_told: u64 = positions()
            .map(|position| floor.saturating_sub(position))
            .sum();
        SubjectStats {
            subscribers: state.cursors.len(),
            buffered: (state.log.tail() - slowest) as usize,
            capacity: state.capacity as usize,
            waiting: state.queue.len(),
            lagged: state.stats.lagged + not_yet_told,
            closed: state.terminal.is_some(),
            ..state.stats
        }
    }
}
