//! Measures windows of work.
//!
//! By Little's law, mean latency is the slots in use, summed over time, divided by the work that
//! ended. Time in which nothing runs belongs to no window.

use std::time::Duration;

use tokio::time::Instant;

const SHORTEST: Duration = Duration::from_millis(100);
/// A window is complete once it has the time, the calls and the turnovers of its slots in any row.
///
/// Time keeps one hiccup of the scheduler from filling it. Calls even out chance, and turnovers the
/// slow calls that cross its edges. A slow resource gets a rougher answer, not a late one.
const ENOUGH: [(Duration, f64, f64); 3] = [
    (SHORTEST, 400.0, 12.0),
    (Duration::from_secs(2), 100.0, 12.0),
    (Duration::from_secs(10), 30.0, 3.0),
];
/// The same when most calls fail, which needs a quick answer and no precise one.
const ENOUGH_WHEN_FAILING: [(Duration, f64, f64); 1] = [(SHORTEST, 8.0, 1.0)];
/// So does a run of this many failures, and of one for each slot, whatever succeeded before it.
const OUTAGE_CALLS: u64 = 16;

/// A difference in failures is not chance if it rests on this many, and is this many standard errors.
const TELLING_FAILURES: f64 = 8.0;
const TELLING_ERRORS: f64 = 3.0;

/// What the end of a call says about the resource.
#[derive(Clone, Copy)]
pub(super) enum Sample {
    Completed,
    /// It counts as this share of a success, which leaves the latency as it is.
    HungUp(f64),
    TimedOut,
    Failed,
}

/// Sums over one window. Work is counted by its weight, except in `calls` and `failed_in_a_row`.
#[derive(Clone, Default)]
pub(super) struct Window {
    elapsed: Duration,
    slot_seconds: f64,
    squared_slot_seconds: f64,
    calls: f64,
    failed_in_a_row: u64,
    ended: f64,
    completed: f64,
    aborted: f64,
    /// What callers that hung up left undone of their `calls`.
    unfinished_calls: f64,
}

impl Window {
    /// The slots in use, as the average call saw them. Lulls between bursts do not dilute it.
    pub(super) fn concurrency(&self) -> f64 {
        self.squared_slot_seconds / self.slot_seconds
    }

    /// The seconds spent for each success, so time lost on failures counts as slowness.
    pub(super) fn latency(&self) -> f64 {
        self.slot_seconds / self.completed
    }

    /// The seconds for which a slot was held, however its work ended.
    pub(super) fn hold_time(&self) -> f64 {
        self.slot_seconds / self.ended
    }

    /// Successes a second, at the window's concurrency.
    pub(super) fn throughput(&self) -> f64 {
        self.concurrency() / self.latency()
    }

    pub(super) fn mean_weight(&self) -> f64 {
        self.ended / self.calls
    }

    /// The share of work that failed, panicked or timed out.
    pub(super) fn failure_share(&self) -> f64 {
        1.0 - self.completed / self.ended
    }

    pub(super) fn failures_are_aborts(&self) -> bool {
        self.aborted > (self.ended - self.completed) / 2.0
    }

    /// Whether callers left with most of their work undone, as they do after too long a wait.
    pub(super) fn is_mostly_unfinished(&self) -> bool {
        self.unfinished_calls > self.calls
    }

    /// Whether the share of failures is above that of `other` by more than chance.
    pub(super) fn fails_more_than(&self, other: &Self) -> bool {
        self.failed_calls() >= TELLING_FAILURES
            && self.failure_share() - other.failure_share() > TELLING_ERRORS * self.chance(other)
    }

    /// The standard error of the difference between the two windows' shares of failures.
    pub(super) fn chance(&self, other: &Self) -> f64 {
        let (calls, other_calls) = (self.calls, other.calls);
        let share = (self.failed_calls() + other.failed_calls()) / (calls + other_calls);
        (share * (1.0 - share) * (1.0 / calls + 1.0 / other_calls)).sqrt()
    }

    fn failed_calls(&self) -> f64 {
        self.failure_share() * self.calls
    }

    pub(super) fn is_complete(&self) -> bool {
        // Spares most calls of a busy limiter the divisions below.
        if self.elapsed < SHORTEST {
            return false;
        }
        let is_outage = self.failed_in_a_row >= OUTAGE_CALLS.max(self.concurrency() as u64);
        let is_failing = is_outage || self.failure_share() > 0.75;
        let enough: &[_] = if is_failing {
            &ENOUGH_WHEN_FAILING
        } else {
            &ENOUGH
        };
        enough.iter().any(|&(elapsed, calls, turnovers)| {
            self.elapsed >= elapsed
                && self.calls + self.unfinished_calls >= calls
                && self.ended >= turnovers * self.concurrency()
        })
    }
}

#[derive(Default)]
pub(super) struct Sampler {
    active: usize,
    changed_at: Option<Instant>,
    /// The work that has to end before the window opens, because an earlier limit let it in.
    unsettled: usize,
    window: Window,
}

impl Sampler {
    pub(super) fn restart(&mut self) -> Window {
        self.unsettled = self.active;
        std::mem::take(&mut self.window)
    }

    pub(super) fn start(&mut self, now: Instant, weight: usize) {
        self.advance(now);
        self.active += weight;
    }

    /// Stops counting slots that are still in use.
    pub(super) fn leave_out(&mut self, slots: usize) {
        self.active -= slots;
    }

    /// Returns the window so far, if this work counts in it.
    pub(super) fn end(
        &mut self,
        now: Instant,
        sample: Option<Sample>,
        weight: usize,
    ) -> Option<&Window> {
        self.advance(now);
        self.active -= weight;
        let sample = sample?;
        if self.unsettled > 0 {
            self.unsettled = self.unsettled.saturating_sub(weight);
            return None;
        }
        let window = &mut self.window;
        let share = match sample {
            Sample::HungUp(share) => share,
            _ => 1.0,
        };
        let work = share * weight as f64;
        window.calls += share;
        window.ended += work;
        match sample {
            Sample::Completed => {
                window.completed += work;
                window.failed_in_a_row = 0;
            }
            Sample::HungUp(_) => {
                window.completed += work;
                window.unfinished_calls += 1.0 - share;
            }
            Sample::TimedOut => {
                window.aborted += work;
                window.failed_in_a_row += 1;
            }
            Sample::Failed => window.failed_in_a_row += 1,
        }
        Some(window)
    }

    fn advance(&mut self, now: Instant) {
        let since = self.changed_at.replace(now).unwrap_or(now);
        if self.active == 0 || self.unsettled > 0 || now <= since {
            return;
        }
        let (elapsed, active) = (now - since, self.active as f64);
        let slot_seconds = active * elapsed.as_secs_f64();
        self.window.elapsed += elapsed;
        self.window.slot_seconds += slot_seconds;
        self.window.squared_slot_seconds += active * slot_seconds;
    }
}
