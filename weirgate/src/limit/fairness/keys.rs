//! What each key holds and waits for, and the two orders of the keys.
//!
//! 1. A key with nothing running or queued is forgotten. All work without a key counts as one key.
//! 2. A key that has a waiter is in each order once, ranked by its own best candidate. A rank ends
//!    in that waiter's ticket, so no two are equal.
//! 3. The order of eviction exists only while the queue keeps overflowing.
//! 4. A key that its quotas hold is out of the order of starts. Any change to it ends the hold, so that
//!    its quotas are asked again when it is next in turn.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use foldhash::HashMap;

use super::waiters::WaitList;
use crate::limit::quota::{Amount, KeyHold, Nanos};
use crate::limit::terms::{Key, Priority, Terms};
use crate::queue::Ticket;
use crate::sparse::shrink_map_if_sparse;

const PRIORITIES: [Priority; 3] = [Priority::Low, Priority::Normal, Priority::High];

type StartRank = (Reverse<Priority>, usize, u64, Ticket);
type EvictionRank = (Priority, Reverse<usize>, Reverse<Ticket>);

#[derive(Default)]
pub(super) struct KeyState {
    pub(super) slots: usize,
    /// The count of all starts when this key last started work, or else first came.
    pub(super) last_start: u64,
    /// By priority. Those who wait for room are in the second list of each, as they are never evicted.
    lists: [[WaitList; 2]; 3],
    hold: Option<KeyHold>,
}

impl KeyState {
    pub(super) fn list(&mut self, terms: &Terms) -> &mut WaitList {
        &mut self.lists[terms.priority as usize][usize::from(terms.waits_for_room)]
    }

    fn next(&self) -> Option<(Priority, Ticket)> {
        PRIORITIES
            .iter()
            .zip(&self.lists)
            .rev()
            .find_map(|(&priority, lists)| {
                let oldest = lists
                    .iter()
                    .filter(|list| list.len > 0)
                    .map(|list| list.oldest);
                Some((priority, oldest.min()?))
            })
    }

    fn start_rank(&self) -> Option<StartRank> {
        let (priority, ticket) = self.next().filter(|_| self.hold.is_none())?;
        Some((Reverse(priority), self.slots, self.last_start, ticket))
    }

    fn eviction_rank(&self) -> Option<EvictionRank> {
        let mut lists = PRIORITIES.iter().zip(&self.lists);
        let (&priority, [list, patient]) = lists.find(|(_, lists)| lists[0].len > 0)?;
        let size = self.slots.saturating_add(list.len + patient.len);
        Some((priority, Reverse(size), Reverse(list.newest)))
    }
}

#[derive(Default)]
pub(super) struct Keys {
    states: HashMap<Key, KeyState>,
    start_order: BTreeSet<StartRank>,
    eviction_order: Option<BTreeSet<EvictionRank>>,
    updates_since_eviction: usize,
    pub(super) held_until: BTreeSet<(Nanos, Key)>,
    pub(super) held_by_slots: BTreeSet<Key>,
}

impl Keys {
    pub(super) fn next(&self) -> Option<Ticket> {
        self.start_order.first().map(|&(.., ticket)| ticket)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.states.is_empty()
    }

    pub(super) fn next_of(&self, key: Key) -> Option<Ticket> {
        Some(self.states.get(&key)?.next()?.1)
    }

    pub(super) fn get(&self, key: Key) -> Option<&KeyState> {
        self.states.get(&key)
    }

    /// What a key has waiting at `priority` and above.
    pub(super) fn waiting(&self, key: Key, priority: Priority) -> Amount {
        let lists = self
            .states
            .get(&key)
            .map(|it| &it.lists[priority as usize..]);
        let lists = lists.into_iter().flatten().flatten();
        let amounts = lists.map(|list| Amount {
            starts: list.len as u64,
            cost: list.cost,
        });
        amounts.fold(Amount::default(), Amount::plus)
    }

    pub(super) fn next_to_evict(&mut self) -> Option<Ticket> {
        self.updates_since_eviction = 0;
        let ranks = self.states.values().filter_map(KeyState::eviction_rank);
        let order = self.eviction_order.get_or_insert_with(|| ranks.collect());
        order.first().map(|&(.., Reverse(ticket))| ticket)
    }

    /// Takes a key that has a waiter out of the order of starts, until its next update.
    pub(super) fn hold(&mut self, key: Key, hold: KeyHold) {
        self.update(key, 0, |state| state.hold = Some(hold));
        match hold {
            KeyHold::Slots => _ = self.held_by_slots.insert(key),
            KeyHold::Until(time) => _ = self.held_until.insert((time, key)),
        }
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
        let start_rank = state.start_rank();
        let eviction_rank = self
            .eviction_order
            .as_ref()
            .and_then(|_| state.eviction_rank());
        match state.hold.take() {
            Some(KeyHold::Slots) => _ = self.held_by_slots.remove(&key),
            Some(KeyHold::Until(time)) => _ = self.held_until.remove(&(time, key)),
            None => {}
        }
        change(state);

        let new_rank = state.start_rank();
        rerank(&mut self.start_order, start_rank, new_rank);
        if let Some(order) = &mut self.eviction_order {
            rerank(order, eviction_rank, state.eviction_rank());
        }
        if state.slots == 0 && new_rank.is_none() && state.hold.is_none() {
            self.states.remove(&key);
            shrink_map_if_sparse(&mut self.states);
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
