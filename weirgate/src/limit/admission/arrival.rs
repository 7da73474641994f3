//! The decision on a newcomer: start, wait or be refused.

use std::time::Duration;

use tokio::time::Instant;

use super::{Admission, Arrival, Patience};
use crate::error::Rejected;
use crate::limit::quota::{Ahead, Amount};
use crate::limit::terms::{Priority, Terms};

impl<W> Admission<W> {
    /// Decides on a newcomer. One that must wait is to be queued next.
    #[inline(always)]
    pub(in crate::limit) fn arrive(
        &mut self,
        terms: &Terms,
        patience: Patience,
    ) -> Result<Arrival, Rejected> {
        let arrival = self.decide(terms, patience);
        match arrival {
            Ok(Arrival::MustWait) => self.held_up += 1,
            Ok(Arrival::Granted(_)) => {}
            Err(reason) => {
                self.held_up += u64::from(reason == Rejected::Full);
                self.unstarted.count_refusal(reason);
            }
        }
        arrival
    }

    #[inline(always)]
    fn decide(&mut self, terms: &Terms, patience: Patience) -> Result<Arrival, Rejected> {
        let is_returning = terms.is_returning && !self.is_stopping;
        if self.is_closed && !is_returning {
            return Err(Rejected::Closed);
        }
        if self.is_unavailable {
            return Err(Rejected::Unavailable);
        }
        self.index_for(terms);
        if self.adaptive.is_some() && self.limit > 0 && !(self.queue.is_empty() && self.fits(terms))
        {
            self.hold_back();
        }
        let may_start = match self.quotas.is_some() {
            true => self.passes_quotas(terms)?,
            false => self.queue.is_empty(),
        };
        if may_start && self.fits(terms) {
            return Ok(Arrival::Granted(self.occupy(None, terms)));
        }
        match patience {
            Patience::Until(Some(due))
                if self.quotas.is_some() && self.is_throttled_past(terms, due) =>
            {
                Err(Rejected::Throttled)
            }
            Patience::Until(_) if is_returning || terms.waits_for_room || !self.is_full() => {
                Ok(Arrival::MustWait)
            }
            _ => Err(self.refusal_for(terms)),
        }
    }

    /// Whether a newcomer passes the quotas, and has nobody before it but those whom other keys hold.
    fn passes_quotas(&mut self, terms: &Terms) -> Result<bool, Rejected> {
        let is_first = match &self.fairness {
            Some(fairness) => fairness.next().is_none() && fairness.next_of(terms.key).is_none(),
            None => self.queue.is_empty(),
        };
        let quotas = self.quotas.as_mut().expect("there are quotas");
        quotas.check_newcomer(terms)?;
        Ok(is_first
            && quotas.key_hold(terms, false).is_none()
            && quotas.hold(terms, false).is_none())
    }

    fn is_throttled_past(&mut self, terms: &Terms, due: Instant) -> bool {
        let wait = self.ready_in(terms);
        !wait.is_zero() && wait > due.saturating_duration_since(Instant::now())
    }

    /// Why there is no place for this work.
    pub(super) fn refusal_for(&mut self, terms: &Terms) -> Rejected {
        let is_throttled = self.quotas.as_mut().is_some_and(|quotas| {
            quotas.throttled_until.is_some() || !quotas.ready_in(terms, Ahead::default()).is_zero()
        });
        match is_throttled {
            true => Rejected::Throttled,
            false => Rejected::Full,
        }
    }

    /// The least time until the quotas let such work start, if it came now.
    pub(in crate::limit) fn ready_in(&mut self, terms: &Terms) -> Duration {
        let ahead = match &self.fairness {
            Some(fairness) => fairness.ahead_of(terms),
            None => {
                // It may pass these by its priority, or by having a key of its own.
                let is_behind = terms.priority < Priority::Normal || !terms.may_pass_others();
                let starts = self.queue.len() as u64 * u64::from(is_behind);
                let all = Amount {
                    starts,
                    cost: starts.into(),
                };
                Ahead {
                    all,
                    of_key: Amount::default(),
                }
            }
        };
        self.quotas
            .as_mut()
            .map_or(Duration::ZERO, |it| it.ready_in(terms, ahead))
    }

    #[inline(never)]
    fn hold_back(&mut self) {
        if let Some(adaptive) = &mut self.adaptive {
            adaptive.hold_back();
            self.limit = adaptive.limit();
        }
    }

    /// Whether the quotas may let such work start by `due`, if it is first in line.
    pub(in crate::limit) fn may_start_by(&mut self, terms: &Terms, due: Option<Instant>) -> bool {
        let wait = self.quotas().ready_in(terms, Ahead::default());
        due.is_none_or(|due| wait <= due.saturating_duration_since(Instant::now()))
    }
}
