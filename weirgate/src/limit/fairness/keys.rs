//! What each key holds and waits for, and the two orders of the keys.
//!
//! 1. A key with nothing running or queued is forgotten. All work without a key counts as one key.
//! 2. A key that has a waiter is in each order once, ranked by its own best candidate. A rank ends
//!    in that waiter's ticket, so no two are equal.
//! 3. The order of eviction exists only while the queue keeps overflowing.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use foldhash::HashMap;

use super::waiters::{WaitList, shrink_if_sparse};
use crate::limit::terms::Key;
use crate::limit::terms::Priority;
use crate::queue::Ticket;

const PRIORITIES: [Priority; 3] = [Priority::Low, Priority::Normal, Priority::High];

type StartRank = (Reverse<Priority>, usize, u64, Ticket);
type EvictionRank = (Priority, Reverse<usize>, Reverse<Ticket>);

#[derive(Default)]
pub(super) struct KeyState {
    pub(super) slots: usize,
    /// The count of all starts when this key last started work, or else first came.
    pub(super) last_start: u64,
    /// By priority.
    lists: [WaitList; 3],
}

impl KeyState {
    pub(super) fn list(&mut self, priority: Priority) -> &mut WaitList {
        &mut self.lists[priority as usize]
    }

    /// The lists that have a waiter, lowest priority first.
    fn waiting(&self) -> impl DoubleEndedIterator<Item = (&Priority, &WaitList)> {
        let lists = PRIORITIES.iter().zip(&self.lists);
        lists.filter(|(_, list)| list.len > 0)
    }

    fn start_rank(&self) -> Option<StartRank> {
        let (&priority, list) = self.waiting().next_back()?;
        Some((Reverse(priority), self.slots, self.last_start, list.oldest))
    }

    fn eviction_rank(&self) -> Option<EvictionRank> {
        let (&priority, list) = self.waiting().next()?;
        let size = self.slots.saturating_add(list.len);
        Some((priority, Reverse(size), Reverse(list.newest)))
    }
}

#[derive(Default)]
pub(super) struct Keys {
    states: HashMap<Key, KeyState>,
    start_order: BTreeSet<StartRank>,
    eviction_order: Option<BTreeSet<EvictionRank>>,
    updates_since_eviction: usize,
}

impl Keys {
    pub(super) fn next(&self) -> Option<Ticket> {
        self.start_order.first().map(|&(.., ticket)| ticket)
    }

    pub(super) fn next_to_evict(&mut self) -> Option<Ticket> {
        self.updates_since_eviction = 0;
        let ranks = self.states.values().filter_map(KeyState::eviction_rank);
        let order = self.eviction_order.get_or_insert_with(|| ranks.collect());
        order.first().map(|&(.., Reverse(ticket))| ticket)
    }

    /// Changes one key's state, and its places in the orders. A new key counts from `starts`.
    pub(super) fn update(&mut self, key: Key, starts: u64, change: impl FnOnce(&mut KeyState)) {
        self.updates_since_eviction = self.updates_since_eviction.saturating_add(1);
        // By now, keeping the order has cost more than building it again would.
        if self.updates_since_eviction > 4 * self.states.capacity() {
            self.eviction_order = None;
        }
        let state = self.states.entry(key).or_insert_with(|| KeyState {
            last_start: starts,
            ..KeyState::default()
        });
        let (start_rank, eviction_rank) = (state.start_rank(), state.eviction_rank());
        change(state);

        rerank(&mut self.start_order, start_rank, state.start_rank());
        if let Some(order) = &mut self.eviction_order {
            rerank(order, eviction_rank, state.eviction_rank());
        }
        if state.slots == 0 && state.waiting().next().is_none() {
            self.states.remove(&key);
            shrink_if_sparse(&mut self.states);
        }
    }
}

fn rerank<R: Ord>(order: &mut BTreeSet<R>, old: Option<R>, new: Option<R>) {
    if old != new {
        if let Some(old) = old {
            order.remove(&old);
        }
        order.extend(new);
    }
}
