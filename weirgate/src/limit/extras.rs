//! The parts of a ledger that a plain limiter does without.
//!
//! Each has to see every arrival and every release, so while a ledger has any, it lends no slots and
//! opens no lobby.

use super::Terms;
use super::adaptive::Adaptive;
use super::effects::Effects;
use super::fairness::Fairness;
use super::ledger::Ledger;
#[cfg(feature = "metrics")]
use super::meter::Meter;
use super::queue::Ticket;
use crate::error::Rejected;
use crate::task::Ending;

#[derive(Default)]
pub(super) struct Extras {
    pub(super) fairness: Option<Fairness>,
    pub(super) adaptive: Option<Adaptive>,
    #[cfg(feature = "metrics")]
    pub(super) meter: Option<Meter>,
}

impl Extras {
    pub(super) fn is_empty(&self) -> bool {
        #[cfg(feature = "metrics")]
        if self.meter.is_some() {
            return false;
        }
        self.fairness.is_none() && self.adaptive.is_none()
    }

    pub(super) fn enqueue(&mut self, ticket: Ticket, terms: &Terms) {
        if let Some(fairness) = &mut self.fairness {
            fairness.enqueue(ticket, *terms);
        }
        #[cfg(feature = "metrics")]
        if let Some(meter) = &mut self.meter {
            meter.enqueue(ticket);
        }
    }

    /// A waiter leaves without a slot.
    pub(super) fn dequeue(&mut self, ticket: Ticket) {
        if let Some(fairness) = &mut self.fairness {
            fairness.dequeue(ticket);
        }
        #[cfg(feature = "metrics")]
        if let Some(meter) = &mut self.meter {
            meter.dequeue(ticket);
        }
    }

    fn next_to_evict(&mut self) -> Option<Ticket> {
        self.fairness.as_mut()?.next_to_evict()
    }

    /// Work gets its slots. It has a ticket if it waited.
    pub(super) fn start(&mut self, ticket: Option<Ticket>, terms: &Terms) {
        if let Some(adaptive) = &mut self.adaptive {
            adaptive.start(terms.weight);
        }
        if let Some(fairness) = &mut self.fairness {
            fairness.start(ticket, terms);
        }
        #[cfg(feature = "metrics")]
        if let Some(meter) = &mut self.meter {
            let waited = ticket.map(|ticket| meter.dequeue(ticket));
            meter.start(waited.unwrap_or_default());
        }
    }

    /// Work gives its slots back. It has no ending if it never used them.
    pub(super) fn end(&mut self, ending: Option<Ending>, terms: &Terms, limit: &mut usize) {
        if let Some(adaptive) = &mut self.adaptive {
            adaptive.end(ending, terms.weight);
            *limit = adaptive.limit();
        }
        if let Some(fairness) = &mut self.fairness {
            fairness.end(terms);
        }
    }
}

impl Ledger {
    pub(super) fn fairness(&self) -> Option<&Fairness> {
        self.extras.as_ref()?.fairness.as_ref()
    }

    pub(super) fn set_limit(&mut self, limit: usize) {
        self.limit = limit;
        if let Some(adaptive) = self.extras.as_mut().and_then(|it| it.adaptive.as_mut()) {
            adaptive.restart_at(limit);
            self.limit = adaptive.limit();
        }
    }

    #[cold]
    pub(super) fn be_fair(&mut self) {
        let extras = self.extras.get_or_insert_default();
        if extras.fairness.is_none() {
            extras.fairness = Some(Fairness::new(self.active, self.queue.tickets()));
        }
    }

    /// Serves a fair queue, and evicts from it the waiter that a newcomer has left no place for.
    pub(super) fn make_room(&mut self, effects: &mut Effects) {
        self.grant(effects);
        while self.queue.len() > self.capacity
            && let Some(ticket) = self.extras.as_mut().and_then(|it| it.next_to_evict())
            && let Some(party) = self.dequeue(ticket)
        {
            self.turn_away(ticket, party, Rejected::Full, effects);
            self.grant(effects);
        }
    }

    /// Ends an edit of a ledger that has extras.
    #[inline(never)]
    pub(super) fn settle_extras(&mut self, effects: &mut Effects) {
        self.make_room(effects);
        #[cfg(feature = "metrics")]
        let stats = self.stats();
        let Some(extras) = &mut self.extras else {
            return;
        };
        #[cfg(feature = "metrics")]
        if let Some(reading) = extras.meter.as_mut().and_then(|meter| meter.read(stats)) {
            effects.later(move |_| reading.report());
        }
        if let Some(adaptive) = &mut extras.adaptive {
            adaptive.finish_edit();
        }
        // Building the index takes a pass over the queue, so it is kept until that is empty.
        if self.queue.is_empty() {
            extras.fairness.take_if(|fairness| !fairness.is_needed());
        }
        self.extras.take_if(|extras| extras.is_empty());
    }
}
