//! A named subject's figures.

use std::mem;

use super::SubjectStats;
use super::cursor::{Cursor, Cursors};
use crate::meter::{Meter, Metric, Schema};

pub(super) static SCHEMA: Schema = Schema {
    prefix: "weirgate_subject",
    label: "subject",
    gauges: &[
        Metric::new("capacity", "How far a reader may be behind."),
        Metric::new("buffered", "How far the slowest reader is behind."),
        Metric::new("subscribers", "Live subscriptions."),
        Metric::new("waiting", "Calls to emit that wait for room."),
    ],
    counters: &[
        Metric::new("emitted_total", "Values emitted."),
        Metric::new("unheard_total", "Values emitted with no subscriber."),
        Metric::new("lagged_total", "Values missed, summed over the readers."),
        Metric::new("stalls_total", "Warnings of a stall."),
    ],
    histograms: &[],
};
pub(super) const STALLS: usize = 3;

/// The most cursors that are read for each report, on average.
const CURSORS_PER_REPORT: usize = 16;

/// What has been reported. Kept under the subject's lock.
pub(super) struct Reported {
    meter: Meter,
    stats: SubjectStats,
    slowest: u64,
    /// How many cursors may be read.
    allowance: usize,
}

impl Reported {
    pub(super) fn new(meter: Meter) -> Self {
        Self {
            meter,
            stats: SubjectStats::default(),
            slowest: 0,
            allowance: 0,
        }
    }

    /// The position of the slowest reader, as of a few reports ago if there are many.
    pub(super) fn slowest(&mut self, cursors: &Cursors, tail: u64, caught_up: usize) -> u64 {
        self.allowance += CURSORS_PER_REPORT;
        if caught_up == cursors.len() {
            (self.slowest, self.allowance) = (tail, 0);
        } else if self.allowance >= cursors.len() {
            let slowest = cursors.iter().map(Cursor::position).min();
            (self.slowest, self.allowance) = (slowest.unwrap_or(tail), 0);
        }
        self.slowest
    }

    /// Gives the stats that were reported before these.
    pub(super) fn replace(&mut self, stats: SubjectStats) -> SubjectStats {
        mem::replace(&mut self.stats, stats)
    }
}

impl Drop for Reported {
    fn drop(&mut self) {
        report(&self.meter, &self.stats, &SubjectStats::default());
    }
}

pub(super) fn report(meter: &Meter, before: &SubjectStats, after: &SubjectStats) {
    let levels = |it: &SubjectStats| [it.capacity, it.buffered, it.subscribers, it.waiting];
    let totals = |it: &SubjectStats| [it.emitted, it.unheard, it.lagged];
    meter.report(|report| {
        for (gauge, level) in levels(after).into_iter().enumerate() {
            report.change(gauge, levels(before)[gauge], level);
        }
        for (counter, total) in totals(after).into_iter().enumerate() {
            report.count(counter, total.saturating_sub(totals(before)[counter]));
        }
    });
}
