//! Which items of a concurrent map must wait for others.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, VecDeque};
use std::hash::Hash;

use super::exchange::Item;

pub trait Order<T> {
    /// Goes with an item to its lane, and comes back with the result.
    type Tag;

    /// Gives the item, whose tag is its number, back if it may start now.
    fn arrive(&mut self, item: Item<usize, T>) -> Option<Item<Self::Tag, T>>;

    /// Gives the number of an item that has ended, and the item that may start in its place.
    fn depart(&mut self, tag: Self::Tag) -> (usize, Option<Item<Self::Tag, T>>);
}

/// No item waits for another.
#[derive(Debug)]
pub struct AnyOrder;

impl<T> Order<T> for AnyOrder {
    type Tag = usize;

    #[inline]
    fn arrive(&mut self, item: Item<usize, T>) -> Option<Item<usize, T>> {
        Some(item)
    }

    #[inline]
    fn depart(&mut self, number: usize) -> (usize, Option<Item<usize, T>>) {
        (number, None)
    }
}

/// An item waits for the earlier ones with its key.
#[derive(Debug)]
pub struct PerKey<G, K, T> {
    key_of: G,
    /// Has an entry for each key that has an item running.
    waiting: HashMap<K, VecDeque<Item<usize, T>>>,
}

impl<G, K, T> PerKey<G, K, T> {
    pub(crate) fn new(key_of: G) -> Self {
        let waiting = HashMap::new();
        Self { key_of, waiting }
    }
}

impl<G: FnMut(&T) -> K, K: Hash + Eq + Clone, T> Order<T> for PerKey<G, K, T> {
    type Tag = (usize, K);

    fn arrive(&mut self, item: Item<usize, T>) -> Option<Item<Self::Tag, T>> {
        match self.waiting.entry((self.key_of)(&item.input)) {
            Entry::Occupied(mut line) => {
                line.get_mut().push_back(item);
                None
            }
            Entry::Vacant(line) => {
                let key = line.key().clone();
                line.insert(VecDeque::new());
                Some(keyed(item, key))
            }
        }
    }

    fn depart(&mut self, (number, key): Self::Tag) -> (usize, Option<Item<Self::Tag, T>>) {
        let next = self.waiting.get_mut(&key).and_then(VecDeque::pop_front);
        if next.is_none() {
            self.waiting.remove(&key);
        }
        (number, next.map(|item| keyed(item, key)))
    }
}

fn keyed<K, T>(item: Item<usize, T>, key: K) -> Item<(usize, K), T> {
    Item {
        tag: (item.tag, key),
        input: item.input,
        context: item.context,
    }
}
