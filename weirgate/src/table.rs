//! Values under keys that are reused, in memory that comes back after a burst.

use std::ops::{Index, IndexMut};

use slab::Slab;

use crate::sparse::is_sparse;

/// Whoever reads all of something long lets go of its lock after this many entries.
pub(crate) const CHUNK: usize = 2048;

pub(crate) struct Table<T> {
    slab: Slab<T>,
    /// The removals since the last try at shrinking, which have to pay for the next.
    removals: usize,
}

impl<T> Table<T> {
    pub(crate) const fn new() -> Self {
        Self {
            slab: Slab::new(),
            removals: 0,
        }
    }

    #[inline]
    pub(crate) fn insert(&mut self, value: T) -> usize {
        self.slab.insert(value)
    }

    #[inline(always)]
    pub(crate) fn insert_with(&mut self, value: impl FnOnce(usize) -> T) -> usize {
        let entry = self.slab.vacant_entry();
        let key = entry.key();
        entry.insert(value(key));
        key
    }

    #[inline]
    pub(crate) fn remove(&mut self, key: usize) -> T {
        let value = self.slab.remove(key);
        if is_sparse::<T>(self.slab.len(), self.slab.capacity()) {
            self.shrink();
        }
        value
    }

    /// Keys stay, so only the room after the last value can go.
    #[cold]
    fn shrink(&mut self) {
        self.removals += 1;
        if self.slab.is_empty() {
            *self = Self::new();
        } else if self.removals > self.slab.capacity() / 32 {
            self.removals = 0;
            self.slab.shrink_to_fit();
        }
    }

    /// All keys are below this.
    pub(crate) fn end(&self) -> usize {
        self.slab.capacity()
    }

    /// The values under the [`CHUNK`] keys from `start` on.
    pub(crate) fn chunk(&self, start: usize) -> impl Iterator<Item = (usize, &T)> {
        let keys = start..self.end().min(start + CHUNK);
        keys.filter_map(|key| Some((key, self.slab.get(key)?)))
    }
}

impl<T> Index<usize> for Table<T> {
    type Output = T;

    #[inline]
    fn index(&self, key: usize) -> &T {
        &self.slab[key]
    }
}

impl<T> IndexMut<usize> for Table<T> {
    #[inline]
    fn index_mut(&mut self, key: usize) -> &mut T {
        &mut self.slab[key]
    }
}
