//! How fast the results of a concurrent map come.

use std::time::Duration;

use tokio::time::Instant;

/// Tells whether results come so fast that waking the consumer for each would be most of the work.
#[derive(Default)]
pub(super) struct Pace {
    pub(super) is_brisk: bool,
    since: Option<Instant>,
    results: usize,
}

impl Pace {
    const BRISK: Duration = Duration::from_micros(5);
    const SAMPLE: usize = 256;

    #[inline]
    pub(super) fn count(&mut self, results: usize, lanes: usize) {
        // Longer than one burst from all the lanes.
        let sample = Self::SAMPLE.max(2 * lanes);
        self.results += results;
        if results == 0 || (self.results < sample && !self.is_brisk) {
            return;
        }
        let now = Instant::now();
        let allowed = Self::BRISK * u32::try_from(self.results.max(sample)).unwrap_or(u32::MAX);
        self.is_brisk = self.since.is_some_and(|since| now - since < allowed);
        if self.results >= sample || !self.is_brisk {
            (self.since, self.results) = (Some(now), 0);
        }
    }
}
