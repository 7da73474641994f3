//! Tells a caller that hung up from a call that timed out. Both drop their work.
//!
//! A timeout ends a call that took longer than those that succeed. A caller that left sooner than
//! that says nothing about the resource, as long as calls do go on succeeding.

use std::time::Duration;

use tokio::time::Instant;

/// A success can outlast the timeout of its peers by a little, since timers are not exact.
const CLEARLY_SHORTER: f64 = 0.9;
/// Calls go on succeeding if one did within this many of their mean times.
const LONGEST_GAP: f64 = 4.0;
/// In seconds. One stream can raise the mean without bound, so it counts for no more than this, or
/// than the time of the dropped work.
const LONGEST_MEAN: f64 = 2.5;

/// In seconds.
#[derive(Clone, Copy, Default)]
struct Times {
    count: f64,
    sum: f64,
    longest: f64,
}

/// The calls that succeeded in this window and the one before.
#[derive(Default)]
pub(super) struct Successes {
    current: Times,
    previous: Times,
    last_at: Option<Instant>,
}

impl Successes {
    pub(super) fn add(&mut self, now: Instant, held: Duration) {
        let (times, held) = (&mut self.current, held.as_secs_f64());
        times.count += 1.0;
        times.sum += held;
        times.longest = times.longest.max(held);
        self.last_at = Some(now);
    }

    pub(super) fn close_window(&mut self) {
        self.previous = std::mem::take(&mut self.current);
    }

    /// If work that was dropped after `held` is a hang-up, the share of a call that it had done.
    pub(super) fn hang_up(&self, now: Instant, held: Duration) -> Option<f64> {
        let (current, previous, held) = (self.current, self.previous, held.as_secs_f64());
        let count = Some(current.count + previous.count).filter(|&count| count > 0.0)?;
        let mean = (current.sum + previous.sum) / count;
        let longest = current.longest.max(previous.longest);
        let gap = mean.min(held.max(LONGEST_MEAN)) * LONGEST_GAP;
        let is_healthy = (now - self.last_at?).as_secs_f64() <= gap;
        (is_healthy && held < mean.max(longest * CLEARLY_SHORTER)).then(|| held / mean)
    }
}
