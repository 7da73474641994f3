//! A rate, as users give it.

use std::time::Duration;

/// At most so much in any span of a period: starts, or the cost of work.
///
/// A rate is strict. No span of its period holds more than its count, wherever that span begins, and a
/// backlog uses at least 97% of it. The whole count may start together, unless
/// [`burst`](Self::burst) spaces it out. Memory does not grow with the count.
///
/// It runs on Tokio's clock, whose timer ticks once a millisecond. So a backlog loses about that much in
/// each period: write 1,000 a second with a burst of 10, and not 10 in 10 ms.
///
/// ```
/// use weirgate::{Limiter, Rate};
///
/// let api = Limiter::builder(32, 1024)
///     .rate(Rate::per_second(100).burst(10))
///     .rate(Rate::per_hour(100_000))
///     .build();
/// ```
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[must_use]
pub struct Rate {
    count: u64,
    period: Duration,
    burst: u64,
}

impl Rate {
    /// At most `count` in any span of `period`.
    ///
    /// # Panics
    ///
    /// If `count` or `period` is zero.
    #[track_caller]
    pub const fn new(count: u64, period: Duration) -> Self {
        assert!(count > 0, "the `count` of a rate must be at least 1");
        assert!(!period.is_zero(), "the `period` of a rate must not be zero");
        let burst = count;
        Self {
            count,
            period,
            burst,
        }
    }

    /// At most `count` in any second.
    ///
    /// # Panics
    ///
    /// If `count` is 0.
    #[track_caller]
    pub const fn per_second(count: u64) -> Self {
        Self::new(count, Duration::from_secs(1))
    }

    /// At most `count` in any minute.
    ///
    /// # Panics
    ///
    /// If `count` is 0.
    #[track_caller]
    pub const fn per_minute(count: u64) -> Self {
        Self::new(count, Duration::from_secs(60))
    }

    /// At most `count` in any hour.
    ///
    /// # Panics
    ///
    /// If `count` is 0.
    #[track_caller]
    pub const fn per_hour(count: u64) -> Self {
        Self::new(count, Duration::from_secs(3_600))
    }

    /// Lets only `burst` start together, and spaces the rest evenly. From the count up, it does nothing.
    ///
    /// Where the spacing is under 100 ms, a backlog makes up for a timer that was up to 3 ms late.
    ///
    /// # Panics
    ///
    /// If `burst` is 0.
    #[track_caller]
    pub const fn burst(mut self, burst: u64) -> Self {
        assert!(burst > 0, "`burst` must be at least 1");
        self.burst = if burst < self.count {
            burst
        } else {
            self.count
        };
        self
    }

    /// The most in one period.
    pub const fn count(&self) -> u64 {
        self.count
    }

    /// The span that holds no more than the count.
    pub const fn period(&self) -> Duration {
        self.period
    }

    /// The most that may start together.
    pub const fn max_burst(&self) -> u64 {
        self.burst
    }
}
