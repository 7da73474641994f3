//! When to warn that callers are held up and nothing moves.

use std::time::Duration;

use super::stamp::Stamp;

pub(crate) const DEFAULT_STALL_AFTER: Duration = Duration::from_secs(10);

/// Plain data, kept under the lock of what it describes.
#[derive(Debug)]
pub(crate) struct Stall {
    after: Duration,
    /// Since when callers have been held up, and the count of progress then.
    held_up: Option<(Stamp, u64)>,
    next_warning: Duration,
}

impl Stall {
    pub(crate) fn new(after: Duration) -> Self {
        Self {
            after,
            held_up: None,
            next_warning: after,
        }
    }

    /// Notes that callers wait or have been refused. `progress` is a count that any progress changes.
    ///
    /// It is kept while nobody waits, as callers who time out leave gaps between them.
    pub(crate) fn note_callers(&mut self, progress: u64) {
        if self.duration(progress).is_none() {
            (self.held_up, self.next_warning) = (Some((Stamp::now(), progress)), self.after);
        }
    }

    /// Callers wait for something else, or not at all.
    pub(crate) fn clear(&mut self) {
        self.held_up = None;
    }

    /// How long callers have been held up with no progress.
    pub(crate) fn duration(&self, progress: u64) -> Option<Duration> {
        let (since, known) = self.held_up?;
        (known == progress).then(|| since.elapsed())
    }

    /// The same, once that is a stall.
    pub(crate) fn stalled_for(&self, progress: u64) -> Option<Duration> {
        self.duration(progress).filter(|time| *time >= self.after)
    }

    /// The same, if a warning is due. Each gap between two is twice the one before.
    pub(crate) fn take_warning(&mut self, progress: u64) -> Option<Duration> {
        let time = self
            .duration(progress)
            .filter(|it| *it >= self.next_warning)?;
        self.next_warning = time.saturating_mul(2).saturating_add(self.after);
        Some(time)
    }

    /// How often the watchdog has to look.
    pub(crate) fn period(&self) -> Duration {
        (self.after / 4).clamp(Duration::from_millis(5), Duration::from_millis(200))
    }
}
