//! Tokio's clock as plain numbers.

use std::time::Duration;

use tokio::time::Instant;

/// A time since the clock was first read, or a duration. Sums saturate, and the maximum means never.
pub(crate) type Nanos = u64;

#[inline]
pub(super) fn nanos(duration: Duration) -> Nanos {
    let whole = duration.as_secs().saturating_mul(1_000_000_000);
    whole.saturating_add(duration.subsec_nanos().into())
}

/// Reads the time at most once in an edit, and never goes back.
#[derive(Default)]
pub(super) struct Clock {
    /// Not set when the limiter is built, which may be outside the runtime whose clock it will use.
    first: Option<Instant>,
    latest: Nanos,
    /// The reading of this edit.
    instant: Option<Instant>,
}

impl Clock {
    #[inline]
    pub(super) fn now(&mut self) -> Nanos {
        self.instant();
        self.latest
    }

    #[inline]
    pub(super) fn instant(&mut self) -> Instant {
        self.instant.unwrap_or_else(|| {
            let instant = Instant::now();
            self.first.get_or_insert(instant);
            (self.instant, self.latest) = (Some(instant), self.latest.max(self.time_of(instant)));
            instant
        })
    }

    #[inline]
    pub(super) fn forget(&mut self) {
        self.instant = None;
    }

    #[inline]
    pub(super) fn time_of(&self, instant: Instant) -> Nanos {
        self.first
            .map_or(0, |first| nanos(instant.saturating_duration_since(first)))
    }

    pub(super) fn instant_of(&self, time: Nanos) -> Option<Instant> {
        let first = self.first.filter(|_| time < Nanos::MAX)?;
        first.checked_add(Duration::from_nanos(time))
    }
}
