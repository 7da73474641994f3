//! The figures of a named limiter or pool.

use std::time::Duration;

use metrics::{Unit, describe_histogram, histogram};

use super::stats::{Event, Stats, Totals};
use crate::meter::{self, ENDINGS, Metric, Schema};
use crate::owner::Ending;
use crate::watch::Kind;

const REFUSED: Metric = Metric::new("refused_total", "Work that never started, by the reason.");

static LIMITER: Schema = Schema {
    prefix: "weirgate",
    label: "limiter",
    gauges: &[
        Metric::new("active", "Slots in use."),
        Metric::new("limit", "Slots."),
        Metric::new("queued", "Work that waits for a slot."),
        Metric::new(
            "throttled",
            "1 while all that waits does so for a rate or a pause.",
        ),
        Metric::new(
            "breaker_open",
            "1 while the breaker is open or waits for a trial.",
        ),
    ],
    counters: &[
        ENDINGS[0],
        ENDINGS[1],
        ENDINGS[2],
        ENDINGS[3],
        REFUSED.with("reason", "full"),
        REFUSED.with("reason", "closed"),
        REFUSED.with("reason", "cancelled"),
        REFUSED.with("reason", "timed_out"),
        REFUSED.with("reason", "deadlock"),
        REFUSED.with("reason", "throttled"),
        REFUSED.with("reason", "open"),
        REFUSED.with("reason", "unavailable"),
        REFUSED.with("reason", "withdrawn"),
        Metric::new("stalls_total", "Warnings of a stall."),
    ],
    histograms: &[
        Metric::new("wait_seconds", "How long work waited for its slot."),
        Metric::new("hold_seconds", "How long work held its slot."),
    ],
};
static POOL: Schema = Schema {
    prefix: "weirgate_pool",
    label: "pool",
    ..LIMITER
};

const ACTIVE: usize = 0;
const COMPLETED: usize = 0;
const FAILED: usize = 1;
const FULL: usize = 4;
const STALLS: usize = LIMITER.counters.len() - 1;
const WAIT: usize = 0;
const HOLD: usize = 1;

/// In the order of the gauges.
fn levels(stats: &Stats) -> [usize; 5] {
    [
        stats.active,
        stats.limit,
        stats.queued,
        stats.throttled.into(),
        stats.breaker_open.into(),
    ]
}

/// In the order of the counters.
fn counts(totals: &Totals) -> [u64; STALLS] {
    [
        totals.completed,
        totals.failed,
        totals.panicked,
        totals.aborted,
        totals.full,
        totals.closed,
        totals.cancelled,
        totals.timed_out,
        totals.deadlock,
        totals.throttled,
        totals.open,
        totals.unavailable,
        totals.withdrawn,
    ]
}

pub(super) struct Meter {
    series: meter::Meter,
    schema: &'static Schema,
    name: String,
}

impl Meter {
    pub(super) fn new(name: &str, kind: Kind) -> Self {
        let schema = if kind == Kind::Pool { &POOL } else { &LIMITER };
        Self {
            series: meter::Meter::new(schema, Some(name)).expect("it has a name"),
            schema,
            name: name.to_owned(),
        }
    }

    #[inline(always)]
    pub(super) fn record(&self, event: Event<'_>) {
        self.series.report(
            #[inline(always)]
            |report| match event {
                Event::Changed(before, after) => {
                    let (from, to) = (levels(before), levels(after));
                    (0..to.len()).for_each(|it| report.change(it, from[it], to[it]));
                    let (from, to) = (counts(&before.totals), counts(&after.totals));
                    (0..to.len()).for_each(|it| report.count(it, to[it] - from[it]));
                }
                Event::StartedFast => {
                    report.change(ACTIVE, 0, 1);
                    report.time(WAIT, Duration::ZERO);
                }
                Event::EndedFast(ending, held) => {
                    held.inspect(|&held| report.time(HOLD, held));
                    report.change(ACTIVE, 1, 0);
                    let has_failed = ending == Ending::Failed;
                    report.count(if has_failed { FAILED } else { COMPLETED }, 1);
                }
                Event::Shed => report.count(FULL, 1),
                Event::Waited(time) => report.time(WAIT, time),
                Event::Held(time) => report.time(HOLD, time),
                Event::Stalled => report.count(STALLS, 1),
                // Any report keeps the series in an exporter.
                Event::Checked => {}
                Event::Drained(drained) => {
                    self.record_phase("drain", drained.drain_time);
                    self.record_phase("queue_cancel", drained.cancel_time);
                }
            },
        );
    }

    /// Registered only now, so that a limiter that is still in use has no such series.
    #[cold]
    fn record_phase(&self, phase: &'static str, time: Duration) {
        let Schema { prefix, label, .. } = *self.schema;
        let series = format!("{prefix}_shutdown_seconds");
        describe_histogram!(
            series.clone(),
            Unit::Seconds,
            "Time in each phase of a drain."
        );
        histogram!(series, label => self.name.clone(), "phase" => phase).record(time);
    }
}
