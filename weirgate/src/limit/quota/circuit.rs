//! The state of one breaker. Calls are known by the number of their start.

use std::collections::VecDeque;

use super::breaker::Breaker;
use super::time::{Nanos, nanos};

/// A trial may never end, and old failures tell nothing of a key that nobody uses.
const MEMORY: Nanos = 60_000_000_000;

#[derive(Default)]
pub(super) struct Circuit {
    /// Whether each of the last calls failed.
    results: VecDeque<bool>,
    failures: usize,
    /// `None` while it is closed. From this time on, a trial may start.
    open_until: Option<Nanos>,
    trial: Option<Trial>,
    /// Calls up to this one were let through before it last opened or closed, and tell nothing.
    last_stale: u64,
}

/// The call that is out to see whether the breaker can close.
#[derive(Clone, Copy)]
struct Trial {
    let_through_at: Nanos,
    /// `None` until it starts.
    number: Option<u64>,
}

impl Circuit {
    pub(super) fn is_closed(&self) -> bool {
        self.open_until.is_none()
    }

    /// Whether one more success would change nothing.
    #[inline]
    pub(super) fn is_steady(&self, breaker: &Breaker) -> bool {
        self.failures == 0 && self.results.len() == breaker.calls
    }

    /// The earliest that a call may be let through. A trial may end at any time, so that is now.
    pub(super) fn ready_at(&self) -> Nanos {
        self.open_until.unwrap_or(0)
    }

    #[inline]
    pub(super) fn refuses(&self, now: impl FnOnce() -> Nanos) -> bool {
        let until = self
            .trial
            .map(|trial| trial.let_through_at.saturating_add(MEMORY))
            .or(self.open_until);
        until.is_some_and(|until| now() < until)
    }

    #[inline]
    pub(super) fn let_through(&mut self, now: Nanos) {
        self.trial = self.open_until.map(|_| Trial {
            let_through_at: now,
            number: None,
        });
    }

    #[inline]
    pub(super) fn start(&mut self, number: u64) {
        match &mut self.trial {
            Some(trial) => _ = trial.number.get_or_insert(number),
            // It had its slot before the breaker opened.
            None if self.open_until.is_some() => self.last_stale = number,
            None => {}
        }
    }

    /// No call that was let through is still to start.
    pub(super) fn forget_unstarted_trial(&mut self) {
        self.trial.take_if(|trial| trial.number.is_none());
    }

    /// A call has ended. `has_failed` is `None` if that tells nothing, and `starts` is the number of
    /// the newest call.
    #[inline]
    pub(super) fn end(
        &mut self,
        breaker: &Breaker,
        number: u64,
        has_failed: Option<bool>,
        starts: u64,
        now: impl FnOnce() -> Nanos,
    ) {
        if number <= self.last_stale {
            return;
        }
        self.trial.take_if(|trial| trial.number == Some(number));
        let is_to_open = match has_failed {
            None => return,
            Some(has_failed) if !self.is_closed() => has_failed,
            Some(has_failed) if self.count(breaker, has_failed) => true,
            Some(_) => return,
        };
        *self = Self {
            open_until: is_to_open.then(|| now().saturating_add(nanos(breaker.open_for))),
            last_stale: starts,
            ..Self::default()
        };
    }

    /// True if that is too many failures.
    #[inline]
    fn count(&mut self, breaker: &Breaker, has_failed: bool) -> bool {
        if self.results.len() == breaker.calls {
            self.failures -= usize::from(self.results.pop_front() == Some(true));
        }
        self.results.push_back(has_failed);
        self.failures += usize::from(has_failed);
        let seen = self.results.len();
        self.failures > 0
            && seen >= breaker.calls.div_ceil(2)
            && self.failures as f64 / seen as f64 >= breaker.share
    }

    /// Until when it is worth keeping, if no call comes after `now`.
    pub(super) fn matters_until(&self, now: Nanos) -> Nanos {
        match self.is_closed() && self.failures == 0 {
            true => 0,
            false => self.ready_at().max(now).saturating_add(MEMORY),
        }
    }
}
