//! How a shutdown's time is divided among its steps.

use std::time::Duration;

use crate::task::SETTLE;

/// How long a step that was cut gets to drop its closer and the work beneath it.
pub(super) const CLEANUP: Duration = SETTLE.saturating_mul(2);

/// How long a step gets once the waits are being skipped: enough for a quick closer.
const HURRIED: Duration = Duration::from_millis(250);

/// The most that is kept back for a step that has no time of its own.
const LARGEST_SHARE: Duration = Duration::from_secs(1);

#[derive(Debug, Clone, Copy)]
pub(super) struct Budget {
    pub(super) total: Duration,
    pub(super) lame_duck: Duration,
    pub(super) step: Duration,
}

/// What one step may take of the total.
#[derive(Debug, Clone, Copy)]
pub(super) struct Portion {
    /// When it must have ended, counted from the start of the shutdown.
    ends_by: Duration,
    /// What it gets even if that has passed.
    share: Duration,
    timeout: Duration,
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
    /// Divides what is left after `spent` among steps with these times of their own. Both lists begin
    /// with the step that runs last.
    ///
    /// A step may use anything but what is kept back for the steps after it: for each its own time,
    /// or else an equal share. That is never more than half, so the first step is not starved either.
    pub(super) fn divide(
        self,
        spent: Duration,
        own_times: impl ExactSizeIterator<Item = Option<Duration>>,
    ) -> Vec<Portion> {
        let half = self.total.saturating_sub(spent) / 2;
        let steps = u32::try_from(own_times.len()).unwrap_or(u32::MAX);
        let share = (half / steps.max(1)).min(LARGEST_SHARE);
        let mut kept_back = Duration::ZERO;
        let portions = own_times.map(|own| {
            let portion = Portion {
                ends_by: less(self.total, kept_back),
                share,
                timeout: own.unwrap_or(self.step),
            };
            let needs = own.map_or(share, |own| own.saturating_add(CLEANUP));
            kept_back = kept_back.saturating_add(needs).min(half);
            portion
        });
        portions.collect()
    }
}

impl Portion {
    /// The step's time, if it starts when `spent` of the total has gone.
    pub(super) fn allow(self, spent: Duration) -> Allowance {
        let available = less(self.ends_by, spent).max(self.share);
        let limit = less_cleanup(available).min(self.timeout);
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
    less(time, CLEANUP).max(time / 2)
}

/// Subtracts, except from "no limit".
fn less(time: Duration, taken: Duration) -> Duration {
    if time == Duration::MAX {
        return time;
    }
    time.saturating_sub(taken)
}
