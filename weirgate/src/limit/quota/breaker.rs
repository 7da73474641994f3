//! A circuit breaker, as users give it.

use std::time::Duration;

use crate::error::{nonzero, nonzero_time};

/// Stops calls to something that keeps failing, and lets one through now and then to see if it is back.
///
/// It opens when half of the last 20 calls have failed, once it has seen at least 10. For 5 s, new and
/// queued work then gets [`Rejected::Open`](crate::Rejected::Open). After that, one trial call closes
/// it or opens it again, and others are refused while that runs, for up to a minute.
///
/// | A call | Counts as |
/// |---|---|
/// | an `Err` under `try_run` or `try_submit`, [`Permit::fail`](crate::Permit::fail), or a panic | failed |
/// | is dropped by a [`timeout`](crate::timeout) or a scope's deadline, with its permit too | failed |
/// | is dropped in any other way, as by Tokio's `timeout`, or [`Permit::abort`](crate::Permit::abort) | nothing; after such a trial, the next call is one |
/// | ends in any other way | succeeded |
///
/// ```
/// use std::time::Duration;
/// use weirgate::{Breaker, Limiter};
///
/// let breaker = Breaker::new().failures(0.25, 100).open_for(Duration::from_secs(30));
/// let payments = Limiter::builder(32, 256).breaker(breaker).build();
/// ```
#[derive(Debug, Clone, Copy, PartialEq)]
#[must_use]
pub struct Breaker {
    pub(super) share: f64,
    pub(super) calls: usize,
    pub(super) open_for: Duration,
}

impl Breaker {
    /// A breaker with the settings above.
    pub const fn new() -> Self {
        Self {
            share: 0.5,
            calls: 20,
            open_for: Duration::from_secs(5),
        }
    }

    /// Opens when `share` of the last `calls` have failed, once it has seen half as many.
    ///
    /// With a share of 0, one failure is enough.
    ///
    /// # Panics
    ///
    /// If `share` is not from 0 to 1, or `calls` is 0.
    #[track_caller]
    pub fn failures(mut self, share: f64, calls: usize) -> Self {
        assert!(
            (0.0..=1.0).contains(&share),
            "`share` must be from 0 to 1, and is {share}"
        );
        (self.share, self.calls) = (share, nonzero("calls", calls));
        self
    }

    /// Refuses work for `time` before each trial.
    ///
    /// # Panics
    ///
    /// If `time` is zero.
    #[track_caller]
    pub fn open_for(mut self, time: Duration) -> Self {
        self.open_for = nonzero_time("open_for", time);
        self
    }
}

impl Default for Breaker {
    fn default() -> Self {
        Self::new()
    }
}
