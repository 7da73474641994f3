//! Delays that can start over. Backoffs such as `backon`'s cannot be cloned.

use std::time::Duration;

/// The most delays that are kept for a reset, as there may be no end to them.
const MOST_KEPT: usize = 1024;

pub(crate) struct Delays<I> {
    rest: I,
    kept: Vec<Duration>,
    used: usize,
}

impl<I> Delays<I> {
    pub(crate) fn new(delays: I) -> Self {
        Self {
            rest: delays,
            kept: Vec::new(),
            used: 0,
        }
    }

    /// Goes back to the first delay.
    pub(crate) fn reset(&mut self) {
        self.used = 0;
    }
}

impl<I: Iterator<Item = Duration>> Iterator for Delays<I> {
    type Item = Duration;

    fn next(&mut self) -> Option<Duration> {
        let delay = self
            .kept
            .get(self.used)
            .copied()
            .or_else(|| self.rest.next())?;
        if self.used == self.kept.len() && self.used < MOST_KEPT {
            self.kept.push(delay);
        }
        self.used += 1;
        Some(delay)
    }
}
