//! A limit that follows what the resource behind it can take.
//!
//! A `Sampler` cuts the ledger's starts and ends into windows, and a `Controller`, which knows no
//! clock, turns each window into the next limit. It asks `Failures` whether a cut would help, and
//! `Caution` how fast to grow after one.

mod caution;
mod controller;
mod failures;
mod sampler;

use std::ops::RangeInclusive;

use tokio::time::Instant;

use self::controller::Controller;
use self::sampler::Sampler;
use crate::task::Ending;

pub(super) struct Adaptive {
    sampler: Sampler,
    controller: Controller,
}

impl Adaptive {
    pub(super) fn new(limit: usize, range: RangeInclusive<usize>) -> Self {
        Self {
            sampler: Sampler::default(),
            controller: Controller::new(limit, range),
        }
    }

    pub(super) fn limit(&self) -> usize {
        self.controller.limit()
    }

    /// Goes on from the limit in range that is nearest to `limit`.
    pub(super) fn restart_at(&mut self, limit: usize) {
        self.controller.restart_at(limit as f64);
        self.sampler.restart();
    }

    pub(super) fn start(&mut self, weight: usize) {
        self.sampler.start(Instant::now(), weight);
    }

    pub(super) fn end(&mut self, ending: Option<Ending>, weight: usize) {
        if let Some(window) = self.sampler.end(Instant::now(), ending, weight)
            && (window.is_complete() || self.controller.failed_rise(window).is_some())
        {
            self.controller.observe(self.sampler.restart());
        }
    }
}
