//! What each key holds and waits for, and the two orders of the keys.
//!
//! 1. A key with nothing running or queued has no share. Work without a key has one in common.
//! 2. A key is in each order once, ranked by its own best candidate, if it has a waiter.
//! 3. The order of eviction exists only while the queue keeps overflowing.

use std::cmp::Reverse;

use slab::Slab;

use super::heap::Heap;
use super::lines::Line;
use super::table::{Table, is_sparse};
use crate::limit::terms::Key;
use crate::limit::{Priority, Ticket};

const PRIORITIES: [Priority; 3] = [Priority::Low, Priority::Normal, Priority::High];

type ServiceRank = (Reverse<Priority>, usize, u64, Ticket);
type EvictionRank = (Priority, Reverse<usize>, Reverse<Ticket>);

#[derive(Default)]
pub(super) struct Share {
    pub(super) slots: usize,
    /// When the key last had a turn, or else first came.
    pub(super) turn: u64,
    /// By priority.
    lines: [Line; 3],
}

impl Share {
    pub(super) fn line(&mut self, priority: Priority) -> &mut Line {
        &mut self.lines[priority as usize]
    }

    /// The lines that have a waiter, lowest priority first.
    fn waiting(&self) -> impl DoubleEndedIterator<Item = (&Priority, &Line)> {
        let lines = PRIORITIES.iter().zip(&self.lines);
        lines.filter(|(_, line)| line.len > 0)
    }

    fn service_rank(&self) -> Option<ServiceRank> {
        let (&priority, line) = self.waiting().next_back()?;
        Some((Reverse(priority), self.slots, self.turn, line.oldest))
    }

    fn eviction_rank(&self) -> Option<EvictionRank> {
        let (&priority, line) = self.waiting().next()?;
        let size = self.slots.saturating_add(line.len);
        Some((priority, Reverse(size), Reverse(line.newest)))
    }
}

#[derive(Default)]
pub(super) struct Shares {
    shares: Slab<Share>,
    ids: Table<usize>,
    service: Heap<ServiceRank>,
    eviction: Option<Heap<EvictionRank>>,
    updates_since_eviction: usize,
}

impl Shares {
    pub(super) fn next(&self) -> Option<Ticket> {
        self.service.first().map(|(.., ticket)| ticket)
    }

    pub(super) fn next_to_evict(&mut self) -> Option<Ticket> {
        self.updates_since_eviction = 0;
        let build = || order_by(&self.shares, Share::eviction_rank);
        let (.., Reverse(ticket)) = self.eviction.get_or_insert_with(build).first()?;
        Some(ticket)
    }

    /// Changes one key's share, and its places in the orders. A new key counts from `turn`.
    pub(super) fn update(&mut self, key: Key, turn: u64, change: impl FnOnce(&mut Share)) {
        // A key's hash is no likelier to be 0 than to be that of another key.
        let key = key.unwrap_or(0);
        let id = *self.ids.entry(key).or_insert_with(|| {
            self.shares.insert(Share {
                turn,
                ..Share::default()
            })
        });
        let share = &mut self.shares[id];
        change(share);

        let rank = share.service_rank();
        let is_idle = rank.is_none() && share.slots == 0;
        self.service.set(id, rank);
        self.update_eviction(id);
        if is_idle {
            self.ids.remove(&key);
            self.shares.remove(id);
            if is_sparse(self.shares.len(), self.shares.capacity()) {
                self.shrink();
            }
        }
    }

    fn update_eviction(&mut self, id: usize) {
        let Some(eviction) = &mut self.eviction else {
            return;
        };
        eviction.set(id, self.shares[id].eviction_rank());
        self.updates_since_eviction += 1;
        // By now, keeping the order has cost more than building it again would.
        if self.updates_since_eviction > 4 * self.shares.capacity() {
            self.eviction = None;
        }
    }

    #[cold]
    fn shrink(&mut self) {
        let mut shares = Slab::with_capacity(2 * self.shares.len());
        for id in self.ids.values_mut() {
            *id = shares.insert(self.shares.remove(*id));
        }
        self.shares = shares;
        self.ids.shrink_to(self.shares.capacity());
        self.service = order_by(&self.shares, Share::service_rank);
        self.eviction = None;
    }
}

fn order_by<R: Ord + Copy>(shares: &Slab<Share>, rank: fn(&Share) -> Option<R>) -> Heap<R> {
    shares.iter().map(|(id, share)| (id, rank(share))).collect()
}
