//! An index over the wait queue, which exists only while work with a weight, cost, priority or key does.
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
use super::quota::{Ahead, Amount, KeyHold, Nanos};
use super::terms::{Key, Terms};
use crate::queue::Ticket;

/// The slots in use, of a limiter or of one key. Two are equal if none was taken or freed between them.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Held {
    pub(super) slots: usize,
    pub(super) moves: u64,
}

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
    /// The weights of the waiters, less their number.
    pub(super) extra_wanted: u128,
    /// The work that waits, by priority.
    waiting: [Amount; 3],
    /// A waiter that has just joined, and for which another may have to be evicted.
    pub(super) newcomer: Option<Ticket>,
}

impl Fairness {
    /// Takes over from plain work that has `slots`, and these waiters, some of which wait for room.
    pub(super) fn take_over(
        &mut self,
        slots: usize,
        waiters: impl Iterator<Item = (Ticket, bool)>,
    ) {
        if slots > 0 || !self.keys.is_empty() {
            self.keys
                .update(None, self.starts, |state| state.slots = slots);
        }
        for (ticket, waits_for_room) in waiters {
            self.enqueue(
                ticket,
                Terms {
                    waits_for_room,
                    ..Terms::new()
                },
            );
        }
    }

    pub(super) fn is_needed(&self) -> bool {
        self.needed_by > 0
    }

    pub(super) fn enqueue(&mut self, ticket: Ticket, terms: Terms) {
        self.count_waiting(&terms, Amount::plus);
        self.extra_wanted += terms.weight as u128 - 1;
        self.needed_by += usize::from(terms.needs_fairness());
        self.keys.update(terms.key, self.starts, |state| {
            self.waiters.push(state.list(&terms), ticket, terms);
        });
    }

    /// A waiter leaves without a slot.
    pub(super) fn dequeue(&mut self, ticket: Ticket) -> Option<Terms> {
        let terms = self.waiters.terms(ticket)?;
        self.count_waiting(&terms, Amount::minus);
        self.extra_wanted -= terms.weight as u128 - 1;
        self.needed_by -= usize::from(terms.needs_fairness());
        self.keys.update(terms.key, self.starts, |state| {
            self.waiters.remove(state.list(&terms), ticket);
        });
        Some(terms)
    }

    fn count_waiting(&mut self, terms: &Terms, change: impl Fn(Amount, Amount) -> Amount) {
        let waiting = &mut self.waiting[terms.priority as usize];
        *waiting = change(*waiting, terms.amount());
    }

    pub(super) fn terms(&self, ticket: Ticket) -> Option<Terms> {
        self.waiters.terms(ticket)
    }

    /// The next waiter of one key, held or not.
    pub(super) fn next_of(&self, key: Key) -> Option<Ticket> {
        self.keys.next_of(key)
    }

    /// Those of its own key go before a newcomer, and so do higher priorities unless their keys hold them.
    pub(super) fn ahead_of(&self, terms: &Terms) -> Ahead {
        let of_key = self.keys.waiting(terms.key, terms.priority);
        let higher = self.waiting[terms.priority as usize + 1..].iter().copied();
        let higher = higher.fold(Amount::default(), Amount::plus);
        let is_any_held = !self.keys.held_by_slots.is_empty() || !self.keys.held_until.is_empty();
        let all = if higher.starts > of_key.starts && !is_any_held {
            higher
        } else {
            of_key
        };
        Ahead { all, of_key }
    }

    pub(super) fn hold(&mut self, key: Key, hold: KeyHold) {
        self.keys.hold(key, hold);
    }

    /// Puts back the keys whose time has come.
    pub(super) fn end_holds(&mut self, mut now: impl FnMut() -> Nanos) {
        while let Some(&(_, key)) = self.keys.held_until.first().filter(|it| it.0 <= now()) {
            self.keys.update(key, self.starts, |_| ());
        }
    }

    pub(super) fn first_hold_ends(&self) -> Option<Nanos> {
        self.keys.held_until.first().map(|it| it.0)
    }

    pub(super) fn is_held_by_slots(&self, key: Key) -> bool {
        self.keys.held_by_slots.contains(&key)
    }

    pub(super) fn held_by_slots(&self) -> impl Iterator<Item = Key> {
        self.keys.held_by_slots.iter().copied()
    }

    pub(super) fn held_of(&self, key: Key) -> Option<Held> {
        let state = self.keys.get(key).filter(|_| self.is_held_by_slots(key))?;
        let (slots, moves) = (state.slots, state.last_start);
        Some(Held { slots, moves })
    }

    /// False if nobody waits.
    pub(super) fn are_all_held_by_time(&self) -> bool {
        self.first_hold_ends().is_some()
            && self.keys.held_by_slots.is_empty()
            && self.keys.next().is_none()
    }

    pub(super) fn next(&self) -> Option<(Ticket, Terms)> {
        let ticket = self.keys.next()?;
        Some((ticket, self.waiters.terms(ticket)?))
    }

    pub(super) fn next_to_evict(&mut self) -> Option<(Ticket, Terms)> {
        let ticket = self.keys.next_to_evict()?;
        Some((ticket, self.waiters.terms(ticket)?))
    }

    /// Work gets its slots. It has a ticket if it waited.
    pub(super) fn start(&mut self, ticket: Option<Ticket>, terms: &Terms) {
        self.extra_slots += terms.weight - 1;
        self.starts += 1;
        if ticket.is_some() {
            self.count_waiting(terms, Amount::minus);
            self.extra_wanted -= terms.weight as u128 - 1;
        }
        self.keys.update(terms.key, self.starts, |state| {
            state.slots += terms.weight;
            state.last_start = self.starts;
            match ticket {
                Some(ticket) => self.waiters.remove(state.list(terms), ticket),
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
