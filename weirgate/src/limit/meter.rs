//! A named limiter's figures, sent to the `metrics` facade.
//!
//! Changes are sent as differences, so they add up in any order, and across limiters that share a
//! name.

use std::time::Duration;

use metrics::{Counter, Gauge, Histogram, counter, gauge, histogram};

use super::stats::{Event, Stats, Totals};
use crate::error::Panic;
use crate::owner::Ending;

type Level = (&'static str, fn(&Stats) -> usize);
type Total = (&'static str, fn(&Totals) -> u64);

const LEVELS: [Level; 3] = [
    ("weirgate_active", |stats| stats.active),
    ("weirgate_limit", |stats| stats.limit),
    ("weirgate_queued", |stats| stats.queued),
];
const ENDINGS: [Total; 4] = [
    ("completed", |totals| totals.completed),
    ("failed", |totals| totals.failed),
    ("panicked", |totals| totals.panicked),
    ("aborted", |totals| totals.aborted),
];
const REFUSALS: [Total; 6] = [
    ("full", |totals| totals.full),
    ("closed", |totals| totals.closed),
    ("cancelled", |totals| totals.cancelled),
    ("timed_out", |totals| totals.timed_out),
    ("deadlock", |totals| totals.deadlock),
    ("withdrawn", |totals| totals.withdrawn),
];

pub(super) struct Meter {
    name: String,
    levels: [Gauge; 3],
    endings: [Counter; 4],
    refusals: [Counter; 6],
    wait: Histogram,
    hold: Histogram,
    stalls: Counter,
}

impl Meter {
    pub(super) fn new(name: &str) -> Self {
        let name = || name.to_owned();
        Self {
            name: name(),
            levels: LEVELS.map(|(metric, _)| gauge!(metric, "limiter" => name())),
            endings: ENDINGS.map(|(outcome, _)| {
                counter!("weirgate_ended_total", "limiter" => name(), "outcome" => outcome)
            }),
            refusals: REFUSALS.map(|(reason, _)| {
                counter!("weirgate_refused_total", "limiter" => name(), "reason" => reason)
            }),
            hold: histogram!("weirgate_hold_seconds", "limiter" => name()),
            stalls: counter!("weirgate_stalls_total", "limiter" => name()),
            wait: histogram!("weirgate_wait_seconds", "limiter" => name()),
        }
    }

    pub(super) fn record(&self, event: Event<'_>) {
        let ([active, ..], [completed, failed, ..]) = (&self.levels, &self.endings);
        let [full, ..] = &self.refusals;
        Panic::contain(|| match event {
            Event::Changed(before, after) => self.record_change(before, after),
            Event::StartedFast => active.increment(1.0),
            Event::EndedFast(ending) => {
                active.decrement(1.0);
                let total = if ending == Ending::Failed {
                    failed
                } else {
                    completed
                };
                total.increment(1);
            }
            Event::Shed => full.increment(1),
            Event::Waited(since) => self
                .wait
                .record(since.map_or(Duration::ZERO, |it| it.elapsed())),
            Event::Held(time) => self.hold.record(time),
            Event::Stalled => self.stalls.increment(1),
            Event::Checked => {}
            Event::Drained(drained) => {
                self.record_phase("drain", drained.drain_time);
                self.record_phase("queue_cancel", drained.cancel_time);
            }
        });
    }

    fn record_change(&self, before: &Stats, after: &Stats) {
        for ((_, level), gauge) in LEVELS.iter().zip(&self.levels) {
            // A limit such as `usize::MAX` would round the other terms of the sum away for good.
            let [before, after] =
                [before, after].map(|it| u32::try_from(level(it)).unwrap_or(u32::MAX));
            if before != after {
                gauge.increment(f64::from(after) - f64::from(before));
            }
        }
        let endings = ENDINGS.iter().zip(&self.endings);
        for ((_, total), counter) in endings.chain(REFUSALS.iter().zip(&self.refusals)) {
            let new = total(&after.totals) - total(&before.totals);
            if new > 0 {
                counter.increment(new);
            }
        }
    }

    fn record_phase(&self, phase: &'static str, time: Duration) {
        let name = self.name.clone();
        histogram!("weirgate_shutdown_seconds", "limiter" => name, "phase" => phase).record(time);
    }
}
