//! A shutdown's options.

use std::time::Duration;

use super::Shutdown;
use super::budget::{Budget, nonzero_time};

impl Shutdown {
    /// A shutdown that takes at most 25 s in all and 10 s a step.
    pub fn new() -> Self {
        Self::builder().build()
    }

    /// Starts a shutdown with other time limits.
    pub fn builder() -> ShutdownBuilder {
        let budget = Budget {
            total: Duration::from_secs(25),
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
    /// The time for all the steps together: 25 s unless set. Keep it below the time after which
    /// your supervisor kills the process.
    ///
    /// Half of it is reserved for the steps in equal shares, so early steps that hang cannot starve
    /// the later ones.
    ///
    /// # Panics
    ///
    /// If `timeout` is zero.
    #[track_caller]
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.budget.total = nonzero_time("timeout", timeout);
        self
    }

    /// The time after which one step is cut: 10 s unless set.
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
    pub fn build(self) -> Shutdown {
        Shutdown::within(self.budget)
    }
}
