//! How long a refused caller should stay away. Only refusals take samples.

use std::sync::Mutex;
use std::time::Duration;

use tokio::time::Instant;
use weirgate::Stats;

use crate::lock;

/// Throughput is measured over the last one or two of these.
const WINDOW: Duration = Duration::from_secs(5);
const MAX_SECONDS: f64 = 30.0;

#[derive(Clone, Copy)]
struct Sample {
    at: Instant,
    ended: u64,
}

/// An older and a newer sample of the work that has ended.
#[derive(Default)]
pub(super) struct Throughput(Mutex<Option<[Sample; 2]>>);

impl Throughput {
    /// The whole seconds that the queue and one more request would take at the recent throughput.
    pub(super) fn retry_after(&self, stats: &Stats) -> u64 {
        let totals = stats.totals;
        let now = Sample {
            at: Instant::now(),
            ended: totals.completed + totals.failed + totals.panicked + totals.aborted,
        };
        let then = self.baseline(now);
        let ended = now.ended.saturating_sub(then.ended).max(1);
        let seconds = (now.at - then.at).as_secs_f64() * (stats.queued + 1) as f64 / ended as f64;
        seconds.ceil().clamp(1.0, MAX_SECONDS) as u64
    }

    fn baseline(&self, now: Sample) -> Sample {
        let mut samples = lock(&self.0);
        let [older, newer] = match *samples {
            Some([older, newer]) if now.at - newer.at < WINDOW => [older, newer],
            Some([_, newer]) if now.at - newer.at < 2 * WINDOW => [newer, now],
            // A quiet spell says nothing of what the service can do.
            _ => [now, now],
        };
        *samples = Some([older, newer]);
        older
    }
}
