//! Chooses the next limit from a window of measurements.
//!
//! The *baseline* is the latency of work that did not queue inside the resource. Throughput times
//! baseline is the *knee*: the slots that did useful work, while the rest only waited.
//!
//! 1. The limit aims a little above the knee, so it rises only as far as throughput rose with it.
//! 2. Only a probe, which is a window under a lowered limit, raises the baseline. A probe goes below
//!    the knee, so a baseline that is too high comes down and overload cannot ratchet it up.
//! 3. Latency moves the limit only while the limit is in use.
//! 4. A window makes one change, however many of its calls failed.

use std::ops::RangeInclusive;

use super::failures::Failures;
use super::sampler::Window;

/// The limit aims at the knee times this, plus room for `SPARE_CALLS`.
const HEADROOM: f64 = 1.3;
const SPARE_CALLS: f64 = 2.0;
/// The share of the limit from which it counts as in use, and as holding work back.
const IN_USE: f64 = 0.7;
const BINDING: f64 = 0.9;
/// A change by less than this factor is taken for noise.
const SAME: f64 = 0.88;
/// A change by more than this factor puts the baseline in doubt.
const SURPRISE: f64 = 0.7;

const WINDOWS_BETWEEN_PROBES: u32 = 20;
/// The share of the knee at which a trusted baseline is measured again.
const SHALLOW_PROBE: f64 = 0.85;
/// The share of the concurrency that each step leaves, in search of an unknown baseline.
const DEEP_PROBE: f64 = 0.6;

const FAILURE_CUT: f64 = 0.75;
/// The cut when nothing at all succeeds.
const OUTAGE_CUT: f64 = 0.5;
/// After a cut for failures, the limit grows by a call or by `WARY_GROWTH` for this many windows.
const WARY_WINDOWS: u32 = 6;
const WARY_GROWTH: f64 = 0.03;
/// Windows of aborts at the lowest limit, after which a higher one is tried.
const WINDOWS_AT_FLOOR: u32 = 10;

/// How things stood before the limit was lowered.
struct Probe {
    limit: f64,
    throughput: f64,
}

pub(super) struct Controller {
    range: RangeInclusive<usize>,
    limit: f64,
    /// In seconds.
    baseline: Option<f64>,
    /// Whether a probe measured the baseline.
    is_trusted: bool,
    probe: Option<Probe>,
    previous: Option<Window>,
    windows_to_probe: u32,
    failures: Failures,
    /// The limit before the present run of failures.
    healthy_limit: f64,
    wary_windows: u32,
    windows_at_floor: u32,
}

impl Controller {
    pub(super) fn new(limit: usize, range: RangeInclusive<usize>) -> Self {
        Self {
            range,
            limit: limit as f64,
            baseline: None,
            is_trusted: false,
            probe: None,
            previous: None,
            windows_to_probe: 0,
            failures: Failures::default(),
            healthy_limit: limit as f64,
            wary_windows: 0,
            windows_at_floor: 0,
        }
    }

    pub(super) fn limit(&self) -> usize {
        (self.limit.round() as usize).clamp(*self.range.start(), *self.range.end())
    }

    pub(super) fn restart_at(&mut self, limit: usize) {
        self.limit = self.in_range(limit as f64);
        self.healthy_limit = self.limit;
        self.probe = None;
    }

    pub(super) fn observe(&mut self, latest: Window) {
        let window = &latest;
        let probe = self.probe.take();
        let limit = if self.failures.are_excessive(window) {
            self.after_failures(window)
        } else if let Some(probe) = probe {
            self.after_probe(window, probe)
        } else {
            self.healthy_limit = self.limit;
            self.windows_at_floor = 0;
            self.follow_latency(window)
        };
        self.limit = self.in_range(limit);
        self.previous = Some(latest);
    }

    fn follow_latency(&mut self, window: &Window) -> f64 {
        let latency = window.latency();
        let baseline = self.baseline.filter(|known| latency > known * SURPRISE);
        self.is_trusted &= baseline.is_some();
        let baseline = *self.baseline.insert(baseline.unwrap_or(latency));
        self.wary_windows = self.wary_windows.saturating_sub(1);
        self.windows_to_probe = self.windows_to_probe.saturating_sub(1);
        if !self.is_used(window, IN_USE) {
            return self.limit;
        }

        let concurrency = window.concurrency();
        let knee = concurrency.min(window.throughput() * baseline);
        let aim = self.aim(window, knee);
        // Either the resource shrank or its calls got slower. Only a lower limit tells which.
        if aim < concurrency * SURPRISE {
            return self.begin_probe(window, self.limit, concurrency * DEEP_PROBE);
        }
        if self.is_used(window, BINDING) && self.grew_in_vain(window, knee) {
            self.is_trusted = false;
            return self.begin_probe(window, self.limit, concurrency * DEEP_PROBE);
        }
        // A probe delays callers, so it waits until the limit does that anyway.
        if self.is_used(window, BINDING) && aim * SAME <= self.limit {
            if !self.is_trusted {
                return self.begin_probe(window, self.limit, concurrency * DEEP_PROBE);
            } else if self.windows_to_probe == 0 {
                let level = (knee * SHALLOW_PROBE).min(knee - window.mean_weight());
                return self.begin_probe(window, self.limit, level);
            }
        }

        if self.wary_windows > 0 {
            aim.min(self.limit + window.mean_weight().max(self.limit * WARY_GROWTH))
        } else if knee > concurrency * SAME {
            aim.max(self.limit)
        } else {
            self.limit.midpoint(aim)
        }
    }

    /// Whether more concurrency bought no throughput, where the baseline promised that it would.
    fn grew_in_vain(&self, window: &Window, knee: f64) -> bool {
        self.previous.as_ref().is_some_and(|previous| {
            previous.concurrency() < knee / HEADROOM
                && window.throughput() * SAME < previous.throughput()
        })
    }

    fn begin_probe(&mut self, window: &Window, limit: f64, level: f64) -> f64 {
        let throughput = window.throughput();
        self.probe = Some(Probe { limit, throughput });
        level.round()
    }

    fn after_probe(&mut self, window: &Window, before: Probe) -> f64 {
        let latency = window.latency();
        let confirmed = (self.baseline)
            .filter(|known| self.is_trusted && (SAME..1.0 / SAME).contains(&(latency / known)));
        // If fewer slots did as much work, some of these may still be queueing.
        let kept_throughput = window.throughput() > before.throughput * SAME;
        let can_go_lower = !self.is_at_floor() && self.limit > window.mean_weight();
        if confirmed.is_none() && kept_throughput && can_go_lower {
            let level = self.limit.min(window.concurrency()) * DEEP_PROBE;
            return self.begin_probe(window, before.limit, level);
        }

        let baseline = confirmed.map_or(latency, |known| known.midpoint(latency));
        // A change in the resource can pass for lost throughput, so a rise takes a second probe.
        self.is_trusted = self.baseline.is_none_or(|known| baseline * SAME < known);
        self.baseline = Some(baseline);
        self.windows_to_probe = WINDOWS_BETWEEN_PROBES;
        self.failures.accept(window);
        let knee = before.throughput.max(window.throughput()) * baseline;
        self.aim(window, knee).min(before.limit)
    }

    fn after_failures(&mut self, window: &Window) -> f64 {
        // Callers that spend their time in the limiter's own queue abort soon after they start. A
        // cut lengthens that wait, and would keep the limit down for good.
        if window.failures_are_aborts() {
            if (self.baseline).is_some_and(|baseline| window.hold_time() < baseline) {
                return self.limit.max(self.aim(window, window.concurrency()));
            }
            // The baseline may be unknown or out of date, so there is a way out that needs none.
            self.windows_at_floor += u32::from(self.is_at_floor());
            if self.windows_at_floor > WINDOWS_AT_FLOOR {
                self.windows_at_floor = 0;
                return self.healthy_limit;
            }
        }
        self.wary_windows = WARY_WINDOWS;
        if window.failure_share() == 1.0 {
            self.limit * OUTAGE_CUT
        } else if self.is_used(window, IN_USE) || window.failure_share() > 0.5 {
            self.limit * FAILURE_CUT
        } else {
            // Stray failures in light traffic must not wear the limit down to that traffic.
            (self.limit * FAILURE_CUT).max(self.limit.min(self.aim(window, window.concurrency())))
        }
    }

    fn aim(&self, window: &Window, knee: f64) -> f64 {
        self.in_range(knee * HEADROOM + SPARE_CALLS * window.mean_weight())
    }

    /// Slots that are too few for another call count as used.
    fn is_used(&self, window: &Window, share: f64) -> bool {
        window.concurrency() + window.mean_weight() - 1.0 >= self.limit() as f64 * share
    }

    fn is_at_floor(&self) -> bool {
        self.limit() == *self.range.start()
    }

    fn in_range(&self, limit: f64) -> f64 {
        limit.clamp(*self.range.start() as f64, *self.range.end() as f64)
    }
}
