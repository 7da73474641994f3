//! The starts that this member has leased, of all work or of one key.

use tokio::time::{Duration, Instant};

use super::history::History;

/// What is known of the starts that one statement was granted.
#[derive(Clone, Copy)]
pub(super) struct Batch {
    /// That of the statement.
    pub(super) number: u64,
    pub(super) until: Instant,
    /// Where the server has logged them, by the fleet's clock.
    pub(super) logged_at: u64,
}

#[derive(Default)]
pub(super) struct Account {
    pub(super) batch: Option<Batch>,
    granted: u64,
    left: u64,
    /// The server has nothing for this member before then.
    pub(super) not_before: Option<Instant>,
    pub(super) history: History,
}

impl Account {
    pub(super) fn left(&self, now: Instant) -> u64 {
        match self.batch {
            Some(batch) if now < batch.until => self.left,
            _ => 0,
        }
    }

    pub(super) fn has_unused(&self) -> bool {
        self.left > 0
    }

    /// Takes one of the starts that are [`left`](Self::left).
    pub(super) fn take(&mut self) {
        self.left -= 1;
    }

    /// How many starts the next batch would use, by how the last one went.
    pub(super) fn expected(&self, now: Instant, life: Duration) -> u64 {
        let used = self.granted - self.left;
        match self.batch {
            Some(batch) if now < batch.until && self.left == 0 => 2 * used,
            Some(batch) if now < batch.until + life => used + used / 2,
            _ => 0,
        }
    }

    /// Ends the batch, and gives what was not used of it.
    pub(super) fn retire(&mut self) -> Option<(Batch, u64)> {
        let unused = std::mem::take(&mut self.left);
        Some((self.batch.take().filter(|_| unused > 0)?, unused))
    }

    /// The last batch has been retired.
    pub(super) fn refill(&mut self, batch: Batch, starts: u64, kept_for: Duration) {
        (self.batch, self.granted, self.left) = (Some(batch), starts, starts);
        self.history
            .add(batch.until, starts, batch.number, kept_for);
    }
}
