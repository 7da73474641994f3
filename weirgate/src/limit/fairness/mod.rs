//! An index over the wait queue, which exists only while work with a weight, priority or key does.
//!
//! 1. The next waiter has the highest priority, then the key with the fewest slots, then the key
//!    that has gone longest without a start, then the oldest ticket.
//! 2. The one to evict has the lowest priority, then the key with the most slots and waiters, then
//!    the newest ticket.
//!
//! `Waiters` keeps the waiters of each key and priority in order of arrival, and `Keys` ranks the
//! keys. Amortized, a change costs the logarithm of the number of keys, however many wait.

mod keys;
mod waiters;

use self::keys::Keys;
use self::waiters::Waiters;
use super::terms::Terms;
use crate::queue::Ticket;

#[derive(Default)]
pub(super) struct Fairness {
    keys: Keys,
    waiters: Waiters,
    /// How much work has started.
    starts: u64,
    /// The running and queued work that needs this index.
    needed_by: usize,
    /// The slots in use, less the pieces of work that use them.
    pub(super) extra_slots: usize,
}

impl Fairness {
    /// Takes over from plain work that has `slots`, and waits with `tickets`.
    pub(super) fn new(slots: usize, tickets: impl Iterator<Item = Ticket>) -> Self {
        let mut fairness = Self::default();
        if slots > 0 {
            fairness.keys.update(None, 0, |state| state.slots = slots);
        }
        for ticket in tickets {
            fairness.enqueue(ticket, Terms::new());
        }
        fairness
    }

    pub(super) fn is_needed(&self) -> bool {
        self.needed_by > 0
    }

    pub(super) fn enqueue(&mut self, ticket: Ticket, terms: Terms) {
        self.needed_by += usize::from(terms.needs_fairness());
        self.keys.update(terms.key, self.starts, |state| {
            self.waiters.push(state.list(terms.priority), ticket, terms);
        });
    }

    /// A waiter leaves without a slot.
    pub(super) fn dequeue(&mut self, ticket: Ticket) {
        let Some(terms) = self.waiters.terms(ticket) else {
            return;
        };
        self.needed_by -= usize::from(terms.needs_fairness());
        self.keys.update(terms.key, self.starts, |state| {
            self.waiters.remove(state.list(terms.priority), ticket);
        });
    }

    pub(super) fn next(&self) -> Option<(Ticket, Terms)> {
        let ticket = self.keys.next()?;
        Some((ticket, self.waiters.terms(ticket)?))
    }

    pub(super) fn next_to_evict(&mut self) -> Option<Ticket> {
        self.keys.next_to_evict()
    }

    /// Work gets its slots. It has a ticket if it waited.
    pub(super) fn start(&mut self, ticket: Option<Ticket>, terms: &Terms) {
        self.extra_slots += terms.weight - 1;
        self.starts += 1;
        self.keys.update(terms.key, self.starts, |state| {
            state.slots += terms.weight;
            state.last_start = self.starts;
            match ticket {
                Some(ticket) => self.waiters.remove(state.list(terms.priority), ticket),
                None => self.needed_by += usize::from(terms.needs_fairness()),
            }
        });
    }

    /// Plain work has started and ended without this index.
    pub(super) fn catch_up(&mut self, started: usize, ended: usize) {
        self.starts += started as u64;
        self.keys.update(None, self.starts, |state| {
            state.slots = state.slots + started - ended;
            if started > 0 {
                state.last_start = self.starts;
            }
        });
    }

    pub(super) fn end(&mut self, terms: &Terms) {
        self.needed_by -= usize::from(terms.needs_fairness());
        self.extra_slots -= terms.weight - 1;
        self.keys.update(terms.key, self.starts, |state| {
            state.slots -= terms.weight;
        });
    }
}
