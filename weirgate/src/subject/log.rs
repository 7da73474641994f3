//! The values that a reader has yet to copy, or that the history keeps.
//!
//! 1. Values are numbered in the order they were emitted, and leave only from the front.
//! 2. Each reader is counted once: at the next value it will copy, at the front if that value is
//!    gone, or else at the tail. So a reader comes, moves and leaves at a fixed cost.
//! 3. No value is dropped here: each is handed to the caller, to drop outside the lock.

use std::collections::VecDeque;
use std::mem;
use std::time::Duration;

use tokio::time::Instant;

use crate::error::Panic;
use crate::sparse::shrink_if_sparse;

struct Entry<T> {
    value: T,
    /// The readers that will copy this value next.
    readers: usize,
}

/// Values to drop. The usual one needs no allocation.
pub(super) struct Removed<T> {
    first: Option<T>,
    rest: Vec<T>,
}

impl<T> Default for Removed<T> {
    #[inline]
    fn default() -> Self {
        Self {
            first: None,
            rest: Vec::new(),
        }
    }
}

pub(super) struct Log<T> {
    entries: VecDeque<Entry<T>>,
    /// The number of the next value.
    tail: u64,
    readers_at_tail: usize,
    /// Readers have lost all values below this one.
    floor: u64,
    /// How many of the newest values are history now, and at most.
    kept: usize,
    max_kept: usize,
    max_age: Option<Duration>,
    /// When each kept value was emitted, if age matters.
    emitted_at: VecDeque<Instant>,
}

impl<T> Log<T> {
    pub(super) fn new(max_kept: usize, max_age: Option<Duration>) -> Self {
        Self {
            entries: VecDeque::new(),
            tail: 0,
            readers_at_tail: 0,
            floor: 0,
            kept: 0,
            max_kept,
            max_age,
            emitted_at: VecDeque::new(),
        }
    }

    #[inline]
    pub(super) fn tail(&self) -> u64 {
        self.tail
    }

    #[inline]
    fn head(&self) -> u64 {
        self.tail - self.entries.len() as u64
    }

    /// The count that holds a reader which has copied all values below `next`.
    #[inline]
    fn readers_at(&mut self, next: u64) -> &mut usize {
        let index = next.saturating_sub(self.head()) as usize;
        match self.entries.get_mut(index) {
            Some(entry) => &mut entry.readers,
            None => &mut self.readers_at_tail,
        }
    }

    #[inline]
    pub(super) fn push(&mut self, value: T, has_readers: bool, removed: &mut Removed<T>) {
        let readers = mem::take(&mut self.readers_at_tail);
        self.entries.push_back(Entry { value, readers });
        self.tail += 1;
        if self.max_kept > 0 {
            self.kept = self.max_kept.min(self.kept + 1);
            if self.max_age.is_some() {
                self.emitted_at.push_back(Instant::now());
            }
        }
        if self.max_kept > 0 || !has_readers {
            self.trim(removed);
        }
    }

    #[inline]
    pub(super) fn raise_floor(&mut self, floor: u64, removed: &mut Removed<T>) {
        self.floor = floor;
        self.trim(removed);
    }

    /// Removes what is neither history nor needed by a reader.
    pub(super) fn trim(&mut self, removed: &mut Removed<T>) {
        if let Some(max_age) = self.max_age {
            self.emitted_at.drain(..self.emitted_at.len() - self.kept);
            let now = Instant::now();
            let is_too_old = |at: &Instant| now - *at >= max_age;
            while self.emitted_at.front().is_some_and(is_too_old) {
                self.emitted_at.pop_front();
            }
            self.kept = self.emitted_at.len();
            shrink_if_sparse(&mut self.emitted_at);
        }
        while self.entries.len() > self.kept {
            let is_lost = self.head() < self.floor;
            if !is_lost && self.entries[0].readers > 0 {
                break;
            }
            let entry = self.entries.pop_front().expect("the log is not empty");
            if entry.readers > 0 {
                *self.readers_at(self.head()) += entry.readers;
            }
            match removed.first {
                None => removed.first = Some(entry.value),
                Some(_) => removed.rest.push(entry.value),
            }
        }
        shrink_if_sparse(&mut self.entries);
    }

    /// Adds a reader, and gives the number of its first value.
    pub(super) fn join(&mut self) -> u64 {
        self.readers_at_tail += 1;
        self.tail
    }

    /// Moves a reader on to value `to`. Call `trim` after, unless the values passed are lost.
    pub(super) fn skip(&mut self, next: &mut u64, to: u64) {
        *self.readers_at(*next) -= 1;
        *self.readers_at(to) += 1;
        *next = to;
    }

    /// Gives up the claim of a reader that has copied all values below `next`.
    pub(super) fn leave(&mut self, next: u64, removed: &mut Removed<T>) {
        *self.readers_at(next) -= 1;
        self.trim(removed);
    }

    /// The history, oldest first. Call `trim` before.
    pub(super) fn history(&self) -> impl DoubleEndedIterator<Item = &T> {
        let first = self.entries.len() - self.kept;
        self.entries.range(first..).map(|entry| &entry.value)
    }
}

impl<T: Clone> Log<T> {
    /// Copies up to `most` values from `next` on. The last reader to need one takes it instead.
    ///
    /// If a `clone` panics, this gives the panic and leaves the reader at that value.
    #[inline]
    pub(super) fn copy(
        &mut self,
        next: &mut u64,
        most: usize,
        batch: &mut VecDeque<T>,
    ) -> Option<Panic> {
        let (mut left, held) = (most.min((self.tail - *next) as usize), batch.len());
        let first = (*next - self.head()) as usize;
        *self.readers_at(*next) -= 1;
        if first == 0 {
            let not_kept = left.min(self.entries.len() - self.kept);
            let is_needed = |entry: &Entry<T>| entry.readers > 0;
            let first_needed = self.entries.range(..not_kept).position(is_needed);
            let taken = first_needed.unwrap_or(not_kept);
            batch.extend(self.entries.drain(..taken).map(|entry| entry.value));
            shrink_if_sparse(&mut self.entries);
            left -= taken;
        }
        let entries = self.entries.range(first..first + left);
        let cloned = Panic::catch(|| batch.extend(entries.map(|entry| entry.value.clone())));
        *next += (batch.len() - held) as u64;
        *self.readers_at(*next) += 1;
        cloned.err()
    }
}
