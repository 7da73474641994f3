//! A limit that follows what the resource behind it can take.
//!
//! A `Sampler` cuts the limiter's starts and ends into windows, and a `Controller`, which knows no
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
use crate::owner::Ending;

pub(super) struct Adaptive {
    sampler: Sampler,
    controller: Controller,
    /// The time of this edit, so that a slot that is handed on takes one reading of the clock.
    now: Option<Instant>,
}

impl Adaptive {
    pub(super) fn new(limit: usize, range: RangeInclusive<usize>) -> Self {
        Self {
            sampler: Sampler::default(),
            controller: Controller::new(limit, range),
            now: None,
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
        let now = self.now();
        self.sampler.start(now, weight);
    }

    pub(super) fn end(&mut self, ending: Option<Ending>, weight: usize) {
        let now = self.now();
        if let Some(window) = self.sampler.end(now, ending, weight)
            && (window.is_complete() || self.controller.failed_rise(window).is_some())
        {
            self.controller.observe(self.sampler.restart());
        }
    }

    pub(super) fn forget_time(&mut self) {
        self.now = None;
    }

    fn now(&mut self) -> Instant {
        *self.now.get_or_insert_with(Instant::now)
    }
}
