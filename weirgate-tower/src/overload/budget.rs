//! The memory that a layer lets request bodies have before their handlers read them.
//!
//! The bytes of a waiting request are kept here, so that an eviction frees them at once.

use std::cmp::Reverse;
use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, Mutex};
use std::task::{Poll, Waker};

use bytes::Bytes;

use crate::lock;

/// A short chunk costs its allocation and its place in a list.
fn cost(chunk: &Bytes) -> usize {
    chunk.len().max(128)
}

pub(super) struct Budget {
    pub(super) limit: usize,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    used: usize,
    arrivals: u64,
    waiting: BTreeMap<Rank, Entry>,
}

/// The greatest is evicted first. Among bodies of one size, that is the likeliest to have stalled.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Rank {
    size: usize,
    is_incomplete: bool,
    arrival: Reverse<u64>,
}

#[derive(Default)]
struct Entry {
    chunks: VecDeque<Bytes>,
    cost: usize,
    /// The part of `cost` that is not for `chunks`.
    extra: usize,
    waker: Option<Waker>,
}

impl Budget {
    pub(super) fn new(limit: usize) -> Arc<Self> {
        let state = Mutex::default();
        Arc::new(Self { limit, state })
    }

    pub(super) fn used(&self) -> usize {
        lock(&self.state).used
    }
}

/// What has been read of a waiting request's body.
pub(super) struct Waiting {
    budget: Arc<Budget>,
    rank: Rank,
}

impl Waiting {
    /// For a body that is known to have at least `size` bytes.
    pub(super) fn new(budget: &Arc<Budget>, size: usize) -> Self {
        let mut state = lock(&budget.state);
        state.arrivals += 1;
        let rank = Rank {
            size,
            is_incomplete: true,
            arrival: Reverse(state.arrivals),
        };
        state.waiting.insert(rank, Entry::default());
        let budget = budget.clone();
        Self { budget, rank }
    }

    /// Keeps `data`, and evicts the largest bodies to make room. This one may be among them.
    pub(super) fn push(&mut self, data: &[u8], is_last: bool) {
        // Copied, because a frame can keep the connection's whole read buffer alive.
        self.grow(Bytes::copy_from_slice(data), 0, is_last);
    }

    /// Counts `bytes` that are held elsewhere, for as long as this waits.
    pub(super) fn charge(&mut self, bytes: usize) {
        self.grow(Bytes::new(), bytes, false);
    }

    fn grow(&mut self, chunk: Bytes, extra: usize, is_last: bool) {
        let mut evicted = Vec::new();
        let mut state = lock(&self.budget.state);
        let Some(mut entry) = state.waiting.remove(&self.rank) else {
            return;
        };
        state.used += extra;
        entry.cost += extra;
        entry.extra += extra;
        if !chunk.is_empty() {
            state.used += cost(&chunk);
            entry.cost += cost(&chunk);
            entry.chunks.push_back(chunk);
        }
        self.rank.size = self.rank.size.max(entry.cost);
        self.rank.is_incomplete = !is_last;
        state.waiting.insert(self.rank, entry);
        while state.used > self.budget.limit
            && let Some((_, largest)) = state.waiting.pop_last()
        {
            state.used -= largest.cost;
            evicted.push(largest);
        }
        drop(state);
        let wakers = evicted.into_iter().filter_map(|entry| entry.waker);
        wakers.for_each(Waker::wake);
    }

    pub(super) fn poll_evicted(&self, waker: &Waker) -> Poll<()> {
        let mut state = lock(&self.budget.state);
        let Some(entry) = state.waiting.get_mut(&self.rank) else {
            return Poll::Ready(());
        };
        entry.waker = Some(waker.clone());
        Poll::Pending
    }

    /// The bytes, safe from eviction from now on. `None` if they have been evicted.
    pub(super) fn take(&self) -> Option<Kept> {
        let mut state = lock(&self.budget.state);
        let entry = state.waiting.remove(&self.rank)?;
        state.used -= entry.extra;
        drop(state);
        let chunks = entry.chunks;
        Some(Kept {
            budget: self.budget.clone(),
            len: chunks.iter().map(Bytes::len).sum(),
            chunks,
        })
    }
}

impl Drop for Waiting {
    fn drop(&mut self) {
        drop(self.take());
    }
}

/// Bytes that count against the budget until their handler reads them.
pub(super) struct Kept {
    budget: Arc<Budget>,
    chunks: VecDeque<Bytes>,
    pub(super) len: usize,
}

impl Kept {
    pub(super) fn pop(&mut self) -> Option<Bytes> {
        let chunk = self.chunks.pop_front()?;
        self.len -= chunk.len();
        lock(&self.budget.state).used -= cost(&chunk);
        Some(chunk)
    }
}

impl Drop for Kept {
    fn drop(&mut self) {
        let unread: usize = self.chunks.iter().map(cost).sum();
        lock(&self.budget.state).used -= unread;
    }
}
