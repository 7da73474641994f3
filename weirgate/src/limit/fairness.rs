//! An index over the wait queue, which exists only while work with a weight, priority or key does.
//!
//! 1. The next waiter has the highest priority, then the key with the fewest slots, then the key
//!    that has gone longest without a turn, then the oldest ticket.
//! 2. The one to evict has the lowest priority, then the key with the most slots and waiters, then
//!    the newest ticket.
//! 3. A key with nothing running or queued has no entry. Work without a key shares one.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap};

use super::queue::Ticket;
use super::terms::Key;
use super::{Priority, Terms};

const PRIORITIES: [Priority; 3] = [Priority::Low, Priority::Normal, Priority::High];

#[derive(Default)]
struct Share {
    slots: usize,
    /// By priority.
    waiting: [BTreeSet<Ticket>; 3],
    /// When the key last had a turn, or else first came.
    turn: u64,
}

#[derive(Default)]
pub(super) struct Fairness {
    shares: HashMap<Key, Share>,
    terms: HashMap<Ticket, Terms>,
    /// Each key's oldest waiter of each priority, next first.
    next: BTreeSet<NextPlace>,
    /// Each key's newest waiter of each priority, next to be evicted first.
    last: BTreeSet<LastPlace>,
    turns: u64,
    /// The running and queued work that needs this index.
    needed_by: usize,
    /// The slots in use, less the pieces of work that use them.
    pub(super) extra_slots: usize,
}

impl Fairness {
    /// Takes over from plain work that has `slots`, and waits with `tickets`.
    pub(super) fn new(slots: usize, tickets: impl Iterator<Item = Ticket>) -> Self {
        let mut fairness = Self::default();
        fairness.update(None, |share| share.slots = slots);
        for ticket in tickets {
            fairness.enqueue(ticket, Terms::new());
        }
        fairness
    }

    pub(super) fn is_needed(&self) -> bool {
        self.needed_by > 0
    }

    pub(super) fn enqueue(&mut self, ticket: Ticket, terms: Terms) {
        self.terms.insert(ticket, terms);
        self.needed_by += usize::from(terms.needs_fairness());
        self.update(terms.key, |share| {
            share.waiting[terms.priority as usize].insert(ticket);
        });
    }

    pub(super) fn dequeue(&mut self, ticket: Ticket) {
        let Some(terms) = self.terms.remove(&ticket) else {
            return;
        };
        self.needed_by -= usize::from(terms.needs_fairness());
        self.update(terms.key, |share| {
            share.waiting[terms.priority as usize].remove(&ticket);
        });
    }

    pub(super) fn next(&self) -> Option<(Ticket, Terms)> {
        let &(.., ticket) = self.next.first()?;
        Some((ticket, self.terms[&ticket]))
    }

    pub(super) fn to_evict(&self) -> Option<Ticket> {
        self.last.first().map(|&(.., Reverse(ticket))| ticket)
    }

    pub(super) fn start(&mut self, terms: &Terms) {
        self.needed_by += usize::from(terms.needs_fairness());
        self.extra_slots += terms.weight - 1;
        self.turns += 1;
        let turn = self.turns;
        self.update(terms.key, |share| {
            share.slots += terms.weight;
            share.turn = turn;
        });
    }

    pub(super) fn end(&mut self, terms: &Terms) {
        self.needed_by -= usize::from(terms.needs_fairness());
        self.extra_slots -= terms.weight - 1;
        self.update(terms.key, |share| share.slots -= terms.weight);
    }

    /// Changes one key's share, and its places in the two orders.
    fn update(&mut self, key: Key, change: impl FnOnce(&mut Share)) {
        let share = self.shares.entry(key).or_insert_with(|| Share {
            turn: self.turns,
            ..Share::default()
        });
        for (next, last) in share.places() {
            self.next.remove(&next);
            self.last.remove(&last);
        }
        change(share);
        let mut is_idle = share.slots == 0;
        for (next, last) in share.places() {
            self.next.insert(next);
            self.last.insert(last);
            is_idle = false;
        }
        if is_idle {
            self.shares.remove(&key);
        }
    }
}

type NextPlace = (Reverse<Priority>, usize, u64, Ticket);
type LastPlace = (Priority, Reverse<usize>, Reverse<Ticket>);

impl Share {
    fn places(&self) -> impl Iterator<Item = (NextPlace, LastPlace)> {
        PRIORITIES.into_iter().filter_map(|priority| {
            let waiting = &self.waiting[priority as usize];
            let size = self.slots.saturating_add(waiting.len());
            let next = (Reverse(priority), self.slots, self.turn, *waiting.first()?);
            Some((next, (priority, Reverse(size), Reverse(*waiting.last()?))))
        })
    }
}
