//! Which items of a concurrent map must wait for others. They do so in the lane of those others.

use std::collections::HashMap;
use std::hash::Hash;

#[allow(unnameable_types, reason = "sealed")]
pub trait Order<T> {
    /// Whether a busy lane may be given more items.
    const QUEUES: bool;

    /// The lane that the item has to wait in. If there is none, `assign` comes next.
    fn lane_for(&mut self, _input: &T) -> Option<usize> {
        None
    }

    /// The item that had no lane has gone to `lane`.
    fn assign(&mut self, _lane: usize) {}

    /// All results of `lane` have been received.
    fn free(&mut self, _lane: usize) {}

    fn shrink(&mut self) {}
}

/// Marks a [`MapConcurrent`](super::MapConcurrent) in which no item waits for another.
#[derive(Debug)]
pub struct AnyOrder;

impl<T> Order<T> for AnyOrder {
    const QUEUES: bool = false;
}

/// Marks a [`MapConcurrent`](super::MapConcurrent) in which an item waits for the earlier ones with
/// its key.
#[derive(Debug)]
pub struct PerKey<G, K> {
    key_of: G,
    /// The lane of each key that has one, and the other way round.
    lanes: HashMap<K, usize>,
    keys: foldhash::HashMap<usize, K>,
    unassigned: Option<K>,
}

impl<G, K> PerKey<G, K> {
    pub(crate) fn new(key_of: G) -> Self {
        Self {
            key_of,
            lanes: HashMap::new(),
            keys: foldhash::HashMap::default(),
            unassigned: None,
        }
    }
}

impl<G: FnMut(&T) -> K, K: Hash + Eq + Clone, T> Order<T> for PerKey<G, K> {
    const QUEUES: bool = true;

    fn lane_for(&mut self, input: &T) -> Option<usize> {
        let key = (self.key_of)(input);
        let lane = self.lanes.get(&key).copied();
        self.unassigned = lane.is_none().then_some(key);
        lane
    }

    fn assign(&mut self, lane: usize) {
        if let Some(key) = self.unassigned.take() {
            self.lanes.insert(key.clone(), lane);
            self.keys.insert(lane, key);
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
