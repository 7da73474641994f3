//! One unbroken spell in which the server is sure to count this member's slots.

use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use tokio::time::{Duration, Instant};
use tokio_util::sync::CancellationToken;

/// A lease that has been lost stays so. The member goes on under a new one.
#[derive(Debug)]
pub(crate) struct Lease {
    origin: Instant,
    /// Nanoseconds from `origin` to the moment when work has to stop.
    ends: AtomicU64,
    pub(crate) lost: CancellationToken,
}

impl Lease {
    const NOT_BEGUN: u64 = u64::MAX;

    pub(crate) fn new() -> Self {
        Self {
            origin: Instant::now(),
            ends: AtomicU64::new(Self::NOT_BEGUN),
            lost: CancellationToken::new(),
        }
    }

    /// `None` until the server has granted it.
    pub(crate) fn ends(&self) -> Option<Instant> {
        let ends = self.ends.load(SeqCst);
        (ends != Self::NOT_BEGUN).then(|| self.origin + Duration::from_nanos(ends))
    }

    /// Reads the clock, as a process that was paused wakes before any of its timers fire.
    pub(crate) fn has_ended(&self) -> bool {
        self.ends().is_some_and(|ends| ends <= Instant::now())
    }

    pub(crate) fn extend(&self, until: Instant) {
        self.ends
            .store((until - self.origin).as_nanos() as u64, SeqCst);
    }

    pub(crate) fn lose(&self) {
        self.ends.store(0, SeqCst);
        self.lost.cancel();
    }
}
