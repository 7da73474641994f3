//! What one member has spent of one account, for a server that has lost it.

use std::collections::VecDeque;

use tokio::time::{Duration, Instant};

/// An entry covers up to this part of the time for which it is kept.
const STEPS: u32 = 128;

#[derive(Default)]
pub(super) struct History(VecDeque<Entry>);

struct Entry {
    began: Instant,
    /// The last moment at which any of it could be used.
    until: Instant,
    starts: u64,
    /// The last statement that added to it.
    number: u64,
}

impl History {
    pub(super) fn add(&mut self, until: Instant, starts: u64, number: u64, kept_for: Duration) {
        match self.0.back_mut() {
            Some(last) if until < last.until.max(last.began + kept_for / STEPS) => {
                last.until = last.until.max(until);
                (last.starts, last.number) = (last.starts + starts, number);
            }
            _ => self.0.push_back(Entry {
                began: until,
                until,
                starts,
                number,
            }),
        }
    }

    /// Takes out part of what statement `number` was granted.
    pub(super) fn refund(&mut self, starts: u64, number: u64) {
        let index = self.0.partition_point(|it| it.number < number);
        if let Some(entry) = self.0.get_mut(index) {
            entry.starts = entry.starts.saturating_sub(starts);
        }
    }

    /// Forgets what no longer counts, and says whether anything is left.
    pub(super) fn expire(&mut self, now: Instant, kept_for: Duration) -> bool {
        self.0.retain(|it| it.until + kept_for > now);
        !self.0.is_empty()
    }

    /// The starts that were granted after statement `number`, and until when each could be used.
    pub(super) fn after(&self, number: u64) -> Vec<(Instant, u64)> {
        let later = self
            .0
            .iter()
            .filter(|it| it.number > number && it.starts > 0);
        later.map(|it| (it.until, it.starts)).collect()
    }
}
