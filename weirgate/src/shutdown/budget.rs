//! How a shutdown's time is divided among its steps.

use std::time::Duration;

use crate::task::SETTLE;

/// How long a step that was cut gets to drop its closer and the work beneath it.
pub(super) const CLEANUP: Duration = SETTLE.saturating_mul(2);

/// How long a step gets once the waits are being skipped: enough for a quick closer.
const HURRIED: Duration = Duration::from_millis(250);

#[derive(Debug, Clone, Copy)]
pub(super) struct Budget {
    pub(super) total: Duration,
    pub(super) step: Duration,
}

/// The time of one step.
#[derive(Debug, Clone, Copy)]
pub(super) struct Allowance {
    /// What the resource is told it has.
    pub(super) grace: Duration,
    /// When it is cut.
    pub(super) limit: Duration,
}

impl Budget {
    /// The time for the next of `steps` steps, when `later` more follow it.
    ///
    /// Half of the total is reserved in equal shares. A step may use anything but the shares of
    /// the steps after it.
    pub(super) fn allow(self, spent: Duration, steps: usize, later: usize) -> Allowance {
        let available = if self.total == Duration::MAX {
            Duration::MAX
        } else {
            let count = |steps| u32::try_from(steps).unwrap_or(u32::MAX);
            let share = self.total / 2 / count(steps);
            let left = self.total.saturating_sub(spent);
            left.saturating_sub(share * count(later)).max(share)
        };
        let limit = less_cleanup(available).min(self.step);
        let grace = less_cleanup(limit);
        Allowance { grace, limit }
    }
}

impl Allowance {
    pub(super) fn hurried(self) -> Self {
        Self {
            grace: Duration::ZERO,
            limit: self.limit.min(HURRIED),
        }
    }
}

/// Panics at the caller's line if a time limit is zero.
#[track_caller]
pub(super) fn nonzero_time(name: &str, time: Duration) -> Duration {
    assert!(!time.is_zero(), "`{name}` must be more than zero");
    time
}

fn less_cleanup(time: Duration) -> Duration {
    if time == Duration::MAX {
        return time;
    }
    time.saturating_sub(CLEANUP).max(time / 2)
}
