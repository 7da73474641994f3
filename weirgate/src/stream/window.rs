//! The items that the window operators hold.

use std::collections::VecDeque;
use std::mem;

use crate::error::nonzero;

/// Cuts items into windows of `size` that start `step` apart.
///
/// 1. Between calls, `items` is the start of the next window, and is shorter than `size`.
/// 2. While `gap` is above zero, `items` is empty.
#[derive(Debug)]
pub(super) struct Window<T> {
    items: Vec<T>,
    size: usize,
    step: usize,
    /// How many items to drop before the next window starts.
    gap: usize,
}

impl<T> Window<T> {
    #[track_caller]
    pub fn new(size: usize, step: usize) -> Self {
        Self {
            items: Vec::new(),
            size: nonzero("size", size),
            step: nonzero("step", step),
            gap: 0,
        }
    }

    pub fn size(&self) -> usize {
        self.size
    }

    pub fn items(&self) -> &[T] {
        &self.items
    }

    pub fn clear(&mut self) {
        self.items = Vec::new();
    }

    /// How many windows of at least `len` items start within the next `items`, held ones included.
    pub fn count(&self, items: usize, len: usize) -> usize {
        let starts = items.saturating_sub(self.gap).saturating_sub(len - 1);
        starts.div_ceil(self.step)
    }
}

impl<T: Clone> Window<T> {
    /// Adds an item, and returns the window that it fills.
    #[inline]
    pub fn push(&mut self, item: T) -> Option<Vec<T>> {
        if self.gap > 0 {
            self.gap -= 1;
            return None;
        }
        self.items.push(item);
        (self.items.len() == self.size).then(|| self.advance(self.size))
    }

    /// Returns the next of the short windows that are left when the input has ended.
    pub fn pop_partial(&mut self) -> Option<Vec<T>> {
        (!self.items.is_empty()).then(|| self.advance(0))
    }

    /// Gives the window away whole, so only what the next one shares with it is cloned.
    #[inline]
    fn advance(&mut self, capacity: usize) -> Vec<T> {
        let mut next = Vec::with_capacity(capacity);
        match self.items.get(self.step..) {
            Some(shared) => next.extend_from_slice(shared),
            None => self.gap = self.step - self.items.len(),
        }
        mem::replace(&mut self.items, next)
    }
}

/// The newest `n` items.
#[derive(Debug)]
pub(super) struct Newest<T> {
    pub items: VecDeque<T>,
    pub n: usize,
}

impl<T> Newest<T> {
    pub fn new(n: usize) -> Self {
        let items = VecDeque::new();
        Self { items, n }
    }

    /// Adds an item, and returns the one that is no longer among the newest.
    #[inline]
    pub fn push(&mut self, item: T) -> Option<T> {
        if self.n == 0 {
            return Some(item);
        }
        let is_full = self.items.len() == self.n;
        let oldest = self.items.pop_front_if(|_| is_full);
        self.items.push_back(item);
        oldest
    }
}
