//! The account of a shutdown.

use std::time::Duration;

use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use crate::clock::until;
use crate::owner::Endings;

/// How long a shutdown waits, once its grace is over, for the work it stopped to be dropped.
pub(crate) const SETTLE: Duration = Duration::from_millis(100);

/// What became of the work that a shutdown found.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Drained {
    /// Work that ran to its end within the grace, whatever its result.
    pub finished: u64,
    /// Those of the `finished` that panicked, or gave an error that nobody was left to read.
    pub faulted: u64,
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
    /// The work that finished between two counts.
    pub(crate) fn between(before: Endings, after: Endings) -> Self {
        Self {
            finished: after.finished() - before.finished(),
            faulted: after.faulted() - before.faulted(),
            ..Self::default()
        }
    }

    /// Whether all of the work finished, and none of it faulted.
    pub fn is_clean(&self) -> bool {
        self.faulted == 0 && self.cancelled == 0 && self.aborted == 0 && self.abandoned == 0
    }
}

/// Waits for `done`, but only until `deadline` or until `cut` fires.
pub(crate) async fn until_cut(
    deadline: Option<Instant>,
    cut: Option<&CancellationToken>,
    done: impl Future<Output = ()>,
) {
    match cut {
        Some(cut) => _ = until(deadline, cut.run_until_cancelled(done)).await,
        None => _ = until(deadline, done).await,
    }
}
