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
//! 5. A rise that brings failures is undone as soon as they show.

use std::ops::RangeInclusive;

use super::caution::Caution;
use super::failures::{Failures, Verdict};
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

/// The windows between probes, at least and at most.
const PROBE_INTERVAL: (f64, f64) = (20.0, 80.0);
/// The share of throughput that probes may cost. With few slots, one less is a large part of it.
const PROBE_COST: f64 = 0.01;
/// The share of the knee at which a trusted baseline is measured again.
const SHALLOW_PROBE: f64 = 0.85;
/// The share of the concurrency that each step leaves, in search of an unknown baseline.
const DEEP_PROBE: f64 = 0.6;

const FAILURE_CUT: f64 = 0.75;
/// The cut when nothing at all succeeds.
const OUTAGE_CUT: f64 = 0.5;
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
    /// The limit of the last window that had neither a probe nor too many failures.
    healthy_limit: f64,
    /// For how many seconds work held its slot in that window. Zero before there is one.
    healthy_hold_time: f64,
    /// Whether that was the previous window, and the limit has risen since.
    has_risen: bool,
    caution: Caution,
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
            healthy_hold_time: 0.0,
            has_risen: false,
            caution: Caution::default(),
            windows_at_floor: 0,
        }
    }

    pub(super) fn limit(&self) -> usize {
        (self.limit.round() as usize).clamp(*self.range.start(), *self.range.end())
    }

    pub(super) fn restart_at(&mut self, limit: f64) {
        self.limit = self.in_range(limit);
        self.healthy_limit = self.limit;
        self.probe = None;
        self.has_risen = false;
        self.failures.forget_cuts();
    }

    /// The limit to go back to, if `window` already shows that the last rise brought failures.
    pub(super) fn failed_rise(&self, window: &Window) -> Option<f64> {
        let before = self.previous.as_ref().filter(|_| self.has_risen)?;
        window.fails_more_than(before).then_some(self.healthy_limit)
    }

    pub(super) fn observe(&mut self, window: Window) {
        if let Some(limit) = self.failed_rise(&window) {
            self.caution.after_failed_rise();
            return self.restart_at(limit);
        }
        self.has_risen = false;
        let limit = self.next_limit(&window);
        self.limit = self.in_range(limit);
        self.previous = Some(window);
    }

    fn next_limit(&mut self, window: &Window) -> f64 {
        let (is_at_floor, is_binding) = (self.is_at_floor(), self.is_used(window, BINDING));
        let verdict = self.failures.judge(window, is_at_floor, is_binding);
        match (verdict, self.probe.take()) {
            (Verdict::Excessive, _) => self.after_failures(window),
            (Verdict::CutInVain(limit), _) => {
                self.caution = Caution::default();
                limit
            }
            (Verdict::Tolerable, Some(probe)) => self.after_probe(window, probe),
            (Verdict::Tolerable, None) => {
                self.healthy_limit = self.limit;
                self.healthy_hold_time = window.hold_time();
                self.windows_at_floor = 0;
                let limit = self.follow_latency(window);
                self.has_risen = limit.round() > self.limit.round();
                limit
            }
        }
    }

    fn follow_latency(&mut self, window: &Window) -> f64 {
        let latency = window.latency();
        let baseline = self.baseline.filter(|known| latency > known * SURPRISE);
        self.is_trusted &= baseline.is_some();
        let baseline = *self.baseline.insert(baseline.unwrap_or(latency));
        self.caution.after_healthy_window();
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
        if self.is_used(window, BINDING) {
            let has_arrived = aim * SAME <= self.limit;
            // Under a baseline that is too high, timeouts can keep the limit from ever arriving.
            if !self.is_trusted && (has_arrived || self.caution.has_seen_rise_fail()) {
                return self.begin_probe(window, self.limit, concurrency * DEEP_PROBE);
            } else if has_arrived && self.windows_to_probe == 0 {
                let level = (knee * SHALLOW_PROBE).min(knee - window.mean_weight());
                return self.begin_probe(window, self.limit, level);
            }
        }

        let ceiling = self.caution.ceiling(self.limit, window);
        if let Some(ceiling) = ceiling.filter(|_| !window.is_mostly_unfinished()) {
            aim.min(ceiling)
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
        let confirmed = self
            .baseline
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
        let (soonest, latest) = PROBE_INTERVAL;
        let windows_lost = confirmed.map_or(0.0, |_| before.throughput / window.throughput() - 1.0);
        self.windows_to_probe = (windows_lost / PROBE_COST).clamp(soonest, latest) as u32;
        self.failures.accept(window);
        let knee = before.throughput.max(window.throughput()) * baseline;
        self.aim(window, knee).min(before.limit)
    }

    fn after_failures(&mut self, window: &Window) -> f64 {
        // Callers that spend their time in the limiter's own queue abort soon after they start. A
        // cut lengthens that wait, and would keep the limit down for good.
        if window.failures_are_aborts() {
            if window.hold_time() < self.healthy_hold_time * SURPRISE {
                return self.limit.max(self.aim(window, window.concurrency()));
            }
            // That time may be unknown or out of date, so there is a way out that needs none.
            self.windows_at_floor += u32::from(self.is_at_floor());
            if self.windows_at_floor > WINDOWS_AT_FLOOR {
                self.windows_at_floor = 0;
                return self.healthy_limit;
            }
        }
        self.caution.after_cut();
        let failures_persist = self.failures.note_cut(window, self.limit);
        if window.failure_share() == 1.0 {
            self.limit * OUTAGE_CUT
        } else if failures_persist || self.is_used(window, IN_USE) || window.failure_share() > 0.5 {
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
