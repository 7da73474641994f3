//! The real clock, read cheaply.

use std::time::Duration;

use coarsetime::Instant;

/// A moment on the real clock, to within a few milliseconds. It costs a fifth of an exact one.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Stamp(Instant);

impl Stamp {
    #[inline]
    pub(crate) fn now() -> Self {
        Self(Instant::now_without_cache_update())
    }

    /// The time since this, as a number for [`plus`](Self::plus).
    #[inline]
    pub(crate) fn ticks_elapsed(self) -> u64 {
        Self::now().0.duration_since(self.0).as_ticks()
    }

    pub(crate) fn plus(self, ticks: u64) -> Self {
        Self(self.0 + coarsetime::Duration::from_ticks(ticks))
    }

    #[cfg(feature = "metrics")]
    pub(crate) fn after(self, time: Duration) -> Self {
        Self(self.0 + time.into())
    }

    #[inline]
    pub(crate) fn elapsed(self) -> Duration {
        Self::now().0.duration_since(self.0).into()
    }
}
