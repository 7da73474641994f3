//! A limiter's options.

use std::sync::Arc;
use std::time::Duration;

use super::Limiter;
use super::extras::Extras;
use super::gate::Gate;
use super::ledger::Ledger;

/// Options for a [`Limiter`], from [`Limiter::builder`].
#[derive(Debug, Clone)]
#[must_use = "call `build` to get the limiter"]
pub struct LimiterBuilder {
    limit: usize,
    queue: usize,
    name: Option<String>,
    max_wait: Option<Duration>,
}

impl LimiterBuilder {
    pub(super) fn new(limit: usize, queue: usize) -> Self {
        Self {
            limit,
            queue,
            name: None,
            max_wait: None,
        }
    }

    /// Names the limiter in diagnostics.
    ///
    /// With the `metrics` feature, a named limiter reports to the recorder that is installed when it
    /// is built.
    pub fn name(mut self, name: impl Into<String>) -> Self {
        self.name = Some(name.into());
        self
    }

    /// Ends a wait in the queue with [`Rejected::TimedOut`](crate::Rejected::TimedOut) after `wait`.
    ///
    /// By default there is no such limit. It does not limit the work once that has started. The
    /// runtime needs its timer enabled.
    pub fn max_wait(mut self, wait: Duration) -> Self {
        self.max_wait = Some(wait);
        self
    }

    /// Makes the limiter.
    pub fn build(self) -> Limiter {
        let mut ledger = Ledger::new(self.limit, self.queue);
        let extras = Extras {
            #[cfg(feature = "metrics")]
            meter: self.name.as_deref().map(super::meter::Meter::new),
            ..Extras::default()
        };
        ledger.extras = (!extras.is_empty()).then(|| Box::new(extras));
        let gate = Arc::new(Gate::new(ledger, self.name, self.max_wait));
        Limiter { gate }
    }
}
