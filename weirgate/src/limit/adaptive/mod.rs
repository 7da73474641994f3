//! A limit that follows what the resource behind it can take.
//!
//! A `Sampler` cuts the limiter's starts and ends into windows, and a `Controller`, which knows no
//! clock, turns each window into the next limit. It asks `Failures` whether a cut would help, and
//! `Caution` how fast to grow after one.
//!
//! 1. Long-held calls are in no window, and their slots come on top of the controller's limit.
//! 2. Within the range, there is room for one call beside those that are not recent. So a cut
//!    never leaves the limit waiting for calls that may not end.

mod calls;
mod caution;
mod controller;
mod failures;
mod sampler;
mod successes;

use std::ops::RangeInclusive;
use std::time::Duration;

use tokio::time::Instant;

use self::calls::{Age, Calls};
use self::controller::Controller;
use self::sampler::{Sample, Sampler};
use self::successes::Successes;
use super::terms::Terms;
use crate::owner::Ending;
use crate::queue::Ticket;

/// Calls have stopped ending if none has for this long, and for this many times the last one's time.
const QUIET: (Duration, u32) = (Duration::from_secs(2), 4);

pub(super) struct Adaptive {
    calls: Calls,
    successes: Successes,
    sampler: Sampler,
    controller: Controller,
    highest: usize,
    /// Since when no call has ended, and after how long of that one more is let in.
    quiet: Option<(Instant, Duration)>,
    /// The time of this edit, so that a slot that is handed on takes one reading of the clock.
    now: Option<Instant>,
}

impl Adaptive {
    pub(super) fn new(limit: usize, range: RangeInclusive<usize>) -> Self {
        Self {
            calls: Calls::default(),
            successes: Successes::default(),
            sampler: Sampler::default(),
            highest: *range.end(),
            controller: Controller::new(limit, range),
            quiet: None,
            now: None,
        }
    }

    pub(super) fn limit(&self) -> usize {
        let limit = self.controller.limit();
        let limit = limit.saturating_add(self.calls.long_held_slots);
        let least = self.calls.old_slots.saturating_add(1);
        limit.max(least).min(self.highest)
    }

    /// Whether work that is too heavy for the free slots may start, as no recent call runs.
    pub(super) fn lets_in(&self, active: usize, weight: usize) -> bool {
        active == self.calls.old_slots && weight <= self.highest.saturating_sub(active)
    }

    /// Goes on from the limit in range that is nearest to `limit`.
    pub(super) fn restart_at(&mut self, limit: usize) {
        let limit = limit.saturating_sub(self.calls.long_held_slots);
        self.controller.restart_at(limit as f64);
        self.calls.mark(Age::Recent);
        self.sampler.restart();
    }

    /// Takes note of a newcomer that cannot start, and makes room for one call if none are ending.
    pub(super) fn hold_back(&mut self) {
        let now = self.now();
        if let Some((since, wait)) = self.quiet.filter(|&(since, wait)| now - since >= wait) {
            self.calls.mark(Age::Earlier);
            // The resource may have hung, so each further call waits twice as long.
            self.quiet = Some((now, wait.max(now - since).saturating_mul(2)));
        }
    }

    pub(super) fn enqueue(&mut self, ticket: Ticket, terms: &Terms) {
        self.calls.queued.insert(ticket, terms.id);
    }

    pub(super) fn dequeue(&mut self, ticket: Ticket) -> Option<u64> {
        self.calls.queued.remove(&ticket)
    }

    pub(super) fn start(&mut self, ticket: Option<Ticket>, terms: &Terms) {
        let now = self.now();
        if self.calls.is_empty() {
            self.quiet = Some((now, self.quiet.map_or(QUIET.0, |(_, wait)| wait)));
        }
        let id = ticket.and_then(|ticket| self.dequeue(ticket));
        self.calls.start(id.unwrap_or(terms.id), terms.weight, now);
        self.sampler.start(now, terms.weight);
    }

    pub(super) fn end(&mut self, ending: Option<Ending>, terms: &Terms) {
        let (now, call) = (self.now(), self.calls.end(terms.id));
        if call.age == Age::LongHeld {
            return;
        }
        let held = now - call.since;
        let sample = ending.map(|ending| self.sample(ending, now, held));
        if sample.is_some() {
            self.quiet = Some((now, QUIET.0.max(held.saturating_mul(QUIET.1))));
        }
        if let Some(window) = self.sampler.end(now, sample, terms.weight)
            && (window.is_complete() || self.controller.failed_rise(window).is_some())
        {
            self.close_window();
        }
    }

    fn sample(&mut self, ending: Ending, now: Instant, held: Duration) -> Sample {
        match ending {
            Ending::Completed => {
                self.successes.add(now, held);
                Sample::Completed
            }
            Ending::Aborted => {
                let hang_up = self.successes.hang_up(now, held);
                hang_up.map_or(Sample::TimedOut, Sample::HungUp)
            }
            Ending::Failed | Ending::FailedUnread | Ending::Panicked => Sample::Failed,
        }
    }

    fn close_window(&mut self) {
        self.successes.close_window();
        self.sampler.leave_out(self.calls.close_window());
        let before = self.controller.limit();
        self.controller.observe(self.sampler.restart());
        if self.controller.limit() < before {
            self.calls.mark(Age::Earlier);
        }
    }

    pub(super) fn forget_time(&mut self) {
        self.now = None;
    }

    fn now(&mut self) -> Instant {
        *self.now.get_or_insert_with(Instant::now)
    }
}
