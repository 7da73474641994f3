//! Which items of a concurrent map must wait for others. They do so in the lane of those others.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::hash::Hash;

pub trait Order<T> {
    /// Whether a busy lane may be given more items.
    const QUEUES: bool;

    /// Calls `start` with the item and the lane that it has to wait in, if there is one. That gives
    /// the lane that it went to.
    fn place(&mut self, input: T, start: impl FnOnce(T, Option<usize>) -> usize);

    /// All results of `lane` have been received.
    fn free(&mut self, _lane: usize) {}

    fn shrink(&mut self) {}
}

/// No item waits for another.
#[derive(Debug)]
pub struct AnyOrder;

impl<T> Order<T> for AnyOrder {
    const QUEUES: bool = false;

    #[inline]
    fn place(&mut self, input: T, start: impl FnOnce(T, Option<usize>) -> usize) {
        start(input, None);
    }
}

/// An item waits for the earlier ones with its key.
#[derive(Debug)]
pub struct PerKey<G, K> {
    key_of: G,
    /// The lane of each key that has one, and the other way round.
    lanes: HashMap<K, usize>,
    keys: foldhash::HashMap<usize, K>,
}

impl<G, K> PerKey<G, K> {
    pub(crate) fn new(key_of: G) -> Self {
        Self {
            key_of,
            lanes: HashMap::new(),
            keys: foldhash::HashMap::default(),
        }
    }
}

impl<G: FnMut(&T) -> K, K: Hash + Eq + Clone, T> Order<T> for PerKey<G, K> {
    const QUEUES: bool = true;

    fn place(&mut self, input: T, start: impl FnOnce(T, Option<usize>) -> usize) {
        match self.lanes.entry((self.key_of)(&input)) {
            Entry::Occupied(lane) => _ = start(input, Some(*lane.get())),
            Entry::Vacant(entry) => {
                let key = entry.key().clone();
                self.keys.insert(*entry.insert(start(input, None)), key);
            }
        }
    }

    fn free(&mut self, lane: usize) {
        if let Some(key) = self.keys.remove(&lane) {
            self.lanes.remove(&key);
        }
    }

    fn shrink(&mut self) {
        self.lanes.shrink_to_fit();
        self.keys.shrink_to_fit();
    }
}
