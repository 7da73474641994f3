//! The wait queue: first in, first out, and any waiter can leave in constant time.

use std::task::Waker;

use slab::Slab;

use crate::context::Bounds;
use crate::task::JobRef;

/// An empty queue keeps room for this many waiters.
const KEPT_CAPACITY: usize = 4096;
const NIL: usize = usize::MAX;

pub(super) enum Party {
    /// Runs in its own task once it is woken.
    Caller(Waker),
    /// Is launched on a worker.
    Job(JobRef),
}

pub(super) struct Waiter {
    pub(super) party: Party,
    pub(super) bounds: Bounds,
}

/// Names one wait. Keys are reused; tickets count up and are not.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Place {
    pub(super) key: usize,
    pub(super) ticket: u64,
}

struct Node {
    waiter: Waiter,
    ticket: u64,
    older: usize,
    newer: usize,
}

pub(super) struct Queue {
    nodes: Slab<Node>,
    oldest: usize,
    newest: usize,
    next_ticket: u64,
}

impl Queue {
    pub(super) fn new() -> Self {
        Self {
            nodes: Slab::new(),
            oldest: NIL,
            newest: NIL,
            next_ticket: 0,
        }
    }

    pub(super) fn len(&self) -> usize {
        self.nodes.len()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.nodes.is_empty()
    }

    /// No ticket below this one is still in the queue.
    pub(super) fn oldest_ticket(&self) -> u64 {
        (self.nodes.get(self.oldest)).map_or(self.next_ticket, |node| node.ticket)
    }

    /// The key that the next waiter will get.
    pub(super) fn next_key(&self) -> usize {
        self.nodes.vacant_key()
    }

    #[inline]
    pub(super) fn push(&mut self, waiter: Waiter) -> Place {
        let ticket = self.next_ticket;
        self.next_ticket += 1;
        let key = self.nodes.insert(Node {
            waiter,
            ticket,
            older: self.newest,
            newer: NIL,
        });
        match self.nodes.get_mut(self.newest) {
            Some(older) => older.newer = key,
            None => self.oldest = key,
        }
        self.newest = key;
        Place { key, ticket }
    }

    /// The place whose turn is next.
    pub(super) fn front(&self) -> Option<Place> {
        self.find(self.oldest).map(|(place, _)| place)
    }

    pub(super) fn find(&self, key: usize) -> Option<(Place, &Waiter)> {
        let Node { waiter, ticket, .. } = self.nodes.get(key)?;
        let ticket = *ticket;
        Some((Place { key, ticket }, waiter))
    }

    pub(super) fn get_mut(&mut self, place: Place) -> Option<&mut Waiter> {
        let node = self.nodes.get_mut(place.key)?;
        (node.ticket == place.ticket).then_some(&mut node.waiter)
    }

    #[inline]
    pub(super) fn remove(&mut self, place: Place) -> Option<Waiter> {
        self.get_mut(place)?;
        let node = self.nodes.remove(place.key);
        match self.nodes.get_mut(node.older) {
            Some(older) => older.newer = node.newer,
            None => self.oldest = node.newer,
        }
        match self.nodes.get_mut(node.newer) {
            Some(newer) => newer.older = node.older,
            None => self.newest = node.older,
        }
        if self.nodes.is_empty() && self.nodes.capacity() > KEPT_CAPACITY {
            self.nodes = Slab::new();
        }
        Some(node.waiter)
    }
}
