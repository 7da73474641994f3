//! A shutdown's options.

use std::time::Duration;

use super::Shutdown;
use super::budget::{Budget, nonzero_time};

impl Shutdown {
    /// A shutdown that takes at most 25 s in all and 10 s a step, with no lame duck.
    pub fn new() -> Self {
        Self::builder().build()
    }

    /// Starts a shutdown with other time limits.
    pub fn builder() -> ShutdownBuilder {
        let budget = Budget {
            total: Duration::from_secs(25),
            lame_duck: Duration::ZERO,
            step: Duration::from_secs(10),
        };
        ShutdownBuilder { budget }
    }
}

impl Default for Shutdown {
    fn default() -> Self {
        Self::new()
    }
}

/// Sets the time limits of a [`Shutdown`]. `Duration::MAX` means no limit.
#[derive(Debug, Clone)]
#[must_use]
pub struct ShutdownBuilder {
    budget: Budget,
}

impl ShutdownBuilder {
    /// The time for the lame duck and all the steps together: 25 s unless set. Keep it below the
    /// time after which your supervisor kills the process.
    ///
    /// Up to 1 s of it is kept back for each later step, so early steps that hang cannot starve them.
    ///
    /// # Panics
    ///
    /// If `timeout` is zero.
    #[track_caller]
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.budget.total = nonzero_time("timeout", timeout);
        self
    }

    /// How long the service goes on as usual once it [is stopping](Shutdown::is_stopping), so that
    /// a load balancer has time to send requests elsewhere: zero unless set. The token fires, and
    /// the first step starts, only after it. It counts in the [`timeout`](Self::timeout).
    ///
    /// A second signal ends it early, and so does cancelling the token yourself.
    pub fn lame_duck(mut self, lame_duck: Duration) -> Self {
        self.budget.lame_duck = lame_duck;
        self
    }

    /// The time after which one step is cut: 10 s unless set. A step can also have
    /// [a time of its own](Shutdown::register_with_timeout).
    ///
    /// # Panics
    ///
    /// If `step_timeout` is zero.
    #[track_caller]
    pub fn step_timeout(mut self, step_timeout: Duration) -> Self {
        self.budget.step = nonzero_time("step_timeout", step_timeout);
        self
    }

    /// Makes the shutdown.
    ///
    /// # Panics
    ///
    /// If the lame duck would take the whole of the `timeout`, and leave nothing for the steps.
    #[track_caller]
    pub fn build(self) -> Shutdown {
        let (total, lame_duck) = (self.budget.total, self.budget.lame_duck);
        assert!(
            lame_duck < total || total == Duration::MAX,
            "`lame_duck` ({lame_duck:?}) must be less than `timeout` ({total:?}), which includes it"
        );
        Shutdown::within(self.budget)
    }
}
