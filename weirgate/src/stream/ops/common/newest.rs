//! The items that `take_last` and `skip_last` hold.

use std::mem;

/// The newest `n` items.
#[derive(Debug)]
pub(crate) struct Newest<T> {
    items: Vec<T>,
    /// Where the next item goes: at the end while there is room, and then on the oldest.
    next: usize,
    n: usize,
}

impl<T> Newest<T> {
    pub fn new(n: usize) -> Self {
        Self {
            items: Vec::new(),
            next: 0,
            n,
        }
    }

    pub fn len(&self) -> usize {
        self.items.len()
    }

    pub fn max_len(&self) -> usize {
        self.n
    }

    /// Adds an item, and returns the one that is no longer among the newest.
    #[inline]
    pub fn push(&mut self, item: T) -> Option<T> {
        let at = self.next;
        self.next = if at + 1 < self.n { at + 1 } else { 0 };
        if let Some(oldest) = self.items.get_mut(at) {
            return Some(mem::replace(oldest, item));
        }
        if self.n == 0 {
            return Some(item);
        }
        self.items.push(item);
        None
    }

    /// Takes the items, oldest first.
    pub fn take(&mut self) -> Vec<T> {
        self.items.rotate_left(mem::take(&mut self.next));
        mem::take(&mut self.items)
    }
}
