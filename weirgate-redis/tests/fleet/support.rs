//! What most tests need.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::{Duration, Instant};

use tokio::task::{JoinHandle, JoinSet};
use tokio::time::{sleep, timeout};
use weirgate::Rejected;
use weirgate_redis::{FleetError, FleetLimiter, FleetPermit};

/// So long that no renewal comes in time to cover up a lost notification.
pub const LEASE: Duration = Duration::from_secs(600);
/// For tests that wait for a lease to end.
pub const SHORT_LEASE: Duration = Duration::from_secs(1);
pub const FULL: FleetError = FleetError::Rejected(Rejected::Full);
/// Only a hang takes this long.
const FOREVER: Duration = Duration::from_secs(15);

pub const fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

pub async fn join(url: &str, limit: usize, queue: usize) -> FleetLimiter {
    join_for(LEASE, url, limit, queue).await
}

pub async fn join_for(lease: Duration, url: &str, limit: usize, queue: usize) -> FleetLimiter {
    let builder = FleetLimiter::builder("db", limit, queue).lease(lease);
    builder.connect(url).await.unwrap()
}

pub async fn soon<T>(future: impl Future<Output = T>) -> T {
    timeout(FOREVER, future).await.expect("it hangs")
}

pub async fn until(what: &str, mut is_so: impl FnMut() -> bool) {
    let started = Instant::now();
    while !is_so() {
        assert!(started.elapsed() < FOREVER, "never: {what}");
        sleep(ms(5)).await;
    }
}

pub async fn hold(fleet: &FleetLimiter, slots: usize) -> Vec<FleetPermit> {
    let mut permits = Vec::new();
    while permits.len() < slots {
        permits.push(insist(fleet).await);
    }
    permits
}

/// Tries again while the server is out of reach, as a short lease on a busy machine can make it seem.
pub async fn insist(fleet: &FleetLimiter) -> FleetPermit {
    soon(async {
        loop {
            match fleet.acquire().await {
                Err(FleetError::Unavailable) => sleep(ms(5)).await,
                other => return other.unwrap(),
            }
        }
    })
    .await
}

/// A caller that is in the queue by the time this returns.
pub async fn waiter(fleet: &FleetLimiter) -> JoinHandle<Result<FleetPermit, FleetError>> {
    let before = fleet.stats().queued;
    let waiter = tokio::spawn(fleet.acquire());
    until("the caller is queued", || fleet.stats().queued > before).await;
    waiter
}

/// Counts the slots that calls use at once.
#[derive(Default)]
pub struct Gauge {
    running: AtomicUsize,
    peak: AtomicUsize,
}

impl Gauge {
    /// The peak since the last call.
    pub fn take_peak(&self) -> usize {
        self.peak.swap(0, SeqCst)
    }
}

/// Callers that call again as soon as they can, until this is dropped.
pub struct Load {
    calls: Arc<AtomicUsize>,
    _callers: JoinSet<()>,
}

impl Load {
    pub fn on(fleet: &FleetLimiter, count: usize, gauge: &Arc<Gauge>) -> Self {
        Self::weighing(1, fleet, count, gauge)
    }

    pub fn weighing(weight: usize, fleet: &FleetLimiter, count: usize, gauge: &Arc<Gauge>) -> Self {
        let (calls, mut callers) = (Arc::<AtomicUsize>::default(), JoinSet::new());
        for _ in 0..count {
            let (fleet, gauge, calls) = (fleet.clone(), gauge.clone(), calls.clone());
            callers.spawn(async move {
                let work = || async {
                    gauge
                        .peak
                        .fetch_max(gauge.running.fetch_add(weight, SeqCst) + weight, SeqCst);
                    sleep(ms(1)).await;
                    gauge.running.fetch_sub(weight, SeqCst);
                };
                loop {
                    match fleet.request().weight(weight).run(work()).await {
                        Ok(()) => _ = calls.fetch_add(1, SeqCst),
                        Err(_) => sleep(ms(1)).await,
                    }
                }
            });
        }
        Self {
            calls,
            _callers: callers,
        }
    }

    pub fn calls(&self) -> usize {
        self.calls.load(SeqCst)
    }

    pub async fn makes(&self, more: usize) {
        let goal = self.calls() + more;
        until("the member makes its calls", || self.calls() >= goal).await;
    }
}
