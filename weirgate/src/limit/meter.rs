//! A named limiter's figures, sent to the `metrics` facade.
//!
//! The ledger notes what changed, and the recorder is called once the lock is released. Changes are
//! sent as differences, so they add up in any order, and across limiters that share a name.

use std::collections::HashMap;
use std::mem;
use std::sync::Arc;
use std::time::Duration;

use metrics::{Counter, Gauge, Histogram, counter, gauge, histogram};
use tokio::time::Instant;

use super::Stats;
use super::queue::Ticket;

type Level = (&'static str, fn(&Stats) -> usize);
type Total = (&'static str, fn(&Stats) -> u64);

const LEVELS: [Level; 3] = [
    ("weirgate_limit", |stats| stats.limit),
    ("weirgate_active", |stats| stats.active),
    ("weirgate_queued", |stats| stats.queued),
];
const ENDINGS: [Total; 4] = [
    ("completed", |stats| stats.totals.completed),
    ("failed", |stats| stats.totals.failed),
    ("panicked", |stats| stats.totals.panicked),
    ("aborted", |stats| stats.totals.aborted),
];
const REFUSALS: [Total; 5] = [
    ("full", |stats| stats.totals.full),
    ("closed", |stats| stats.totals.closed),
    ("cancelled", |stats| stats.totals.cancelled),
    ("timed_out", |stats| stats.totals.timed_out),
    ("withdrawn", |stats| stats.totals.withdrawn),
];

struct Instruments {
    levels: [Gauge; 3],
    endings: [Counter; 4],
    refusals: [Counter; 5],
    wait: Histogram,
}

pub(super) struct Meter {
    instruments: Arc<Instruments>,
    reported: Stats,
    queued_at: HashMap<Ticket, Instant>,
    waits: Vec<Duration>,
}

pub(super) struct Reading {
    instruments: Arc<Instruments>,
    before: Stats,
    after: Stats,
    waits: Vec<Duration>,
}

impl Meter {
    pub(super) fn new(name: &str) -> Self {
        let name = || name.to_owned();
        let instruments = Instruments {
            levels: LEVELS.map(|(metric, _)| gauge!(metric, "limiter" => name())),
            endings: ENDINGS.map(|(outcome, _)| {
                counter!("weirgate_ended_total", "limiter" => name(), "outcome" => outcome)
            }),
            refusals: REFUSALS.map(|(reason, _)| {
                counter!("weirgate_refused_total", "limiter" => name(), "reason" => reason)
            }),
            wait: histogram!("weirgate_wait_seconds", "limiter" => name()),
        };
        Self {
            instruments: Arc::new(instruments),
            reported: Stats::default(),
            queued_at: HashMap::new(),
            waits: Vec::new(),
        }
    }

    pub(super) fn enqueue(&mut self, ticket: Ticket) {
        self.queued_at.insert(ticket, Instant::now());
    }

    pub(super) fn dequeue(&mut self, ticket: Ticket) -> Duration {
        let since = self.queued_at.remove(&ticket);
        since.map_or(Duration::ZERO, |since| since.elapsed())
    }

    pub(super) fn start(&mut self, waited: Duration) {
        self.waits.push(waited);
    }

    pub(super) fn read(&mut self, stats: Stats) -> Option<Reading> {
        (stats != self.reported).then(|| Reading {
            instruments: self.instruments.clone(),
            before: mem::replace(&mut self.reported, stats),
            after: stats,
            waits: mem::take(&mut self.waits),
        })
    }
}

impl Drop for Meter {
    fn drop(&mut self) {
        let totals = self.reported.totals;
        let gone = Stats {
            totals,
            ..Stats::default()
        };
        if let Some(reading) = self.read(gone) {
            crate::Panic::contain(|| reading.report());
        }
    }
}

impl Reading {
    pub(super) fn report(self) {
        let Instruments {
            levels,
            endings,
            refusals,
            wait,
        } = &*self.instruments;
        for ((_, level), gauge) in LEVELS.iter().zip(levels) {
            // A limit such as `usize::MAX` would round the other terms of the sum away for good.
            let [before, after] = [&self.before, &self.after]
                .map(|stats| u32::try_from(level(stats)).unwrap_or(u32::MAX));
            if before != after {
                gauge.increment(f64::from(after) - f64::from(before));
            }
        }
        let (endings, refusals) = (ENDINGS.iter().zip(endings), REFUSALS.iter().zip(refusals));
        for ((_, total), counter) in endings.chain(refusals) {
            let new = total(&self.after) - total(&self.before);
            if new > 0 {
                counter.increment(new);
            }
        }
        for waited in self.waits {
            wait.record(waited);
        }
    }
}

pub(super) fn report_shutdown(name: &str, drained: &crate::Drained) {
    for (phase, time) in [
        ("drain", drained.drain_time),
        ("queue_cancel", drained.cancel_time),
    ] {
        let limiter = name.to_owned();
        histogram!("weirgate_shutdown_seconds", "limiter" => limiter, "phase" => phase)
            .record(time);
    }
}
