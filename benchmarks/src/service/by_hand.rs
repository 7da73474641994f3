//! A named limiter as it is written by hand: two semaphores, and the same series.

use std::sync::Arc;
use std::time::{Duration, Instant};

use metrics::{Counter, Gauge, Histogram, counter, gauge, histogram};
use tokio::sync::Semaphore;

use super::{LIMIT, PROMETHEUS, QUEUE};

pub const BY_HAND: &str = "two `Semaphore`s + the same series";

pub struct ByHand {
    admitted: Semaphore,
    running: Semaphore,
    active: Gauge,
    queued: Gauge,
    wait: Histogram,
    hold: Histogram,
    completed: Counter,
}

impl ByHand {
    pub fn new() -> Arc<Self> {
        PROMETHEUS.run_upkeep();
        Arc::new(Self {
            admitted: Semaphore::new(LIMIT + QUEUE),
            running: Semaphore::new(LIMIT),
            active: gauge!("active"),
            queued: gauge!("queued"),
            wait: histogram!("wait_seconds"),
            hold: histogram!("hold_seconds"),
            completed: counter!("ended_total"),
        })
    }

    pub async fn run<F: Future>(&self, work: F) -> Option<F::Output> {
        let _place = self.admitted.try_acquire().ok()?;
        let (_permit, since) = match self.running.try_acquire() {
            Ok(permit) => (permit, None),
            Err(_) => {
                let (_queued, since) = (Counted::new(&self.queued), Instant::now());
                (self.running.acquire().await.ok()?, Some(since))
            }
        };
        let (_active, started) = (Counted::new(&self.active), Instant::now());
        self.wait
            .record(since.map_or(Duration::ZERO, |since| started - since));
        let output = work.await;
        self.hold.record(started.elapsed());
        self.completed.increment(1);
        Some(output)
    }
}

/// Keeps a gauge right when the call is dropped.
struct Counted<'a>(&'a Gauge);

impl<'a> Counted<'a> {
    fn new(gauge: &'a Gauge) -> Self {
        gauge.increment(1);
        Self(gauge)
    }
}

impl Drop for Counted<'_> {
    fn drop(&mut self) {
        self.0.decrement(1);
    }
}
