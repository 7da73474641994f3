//! The values that a reader has yet to copy, or that the history keeps.
//!
//! 1. Values are numbered in the order they were emitted, and leave only from the front.
//! 2. An older value never has more readers left than a newer one.
//! 3. No value is dropped here: each is handed to the caller, to drop outside the lock.

use std::collections::VecDeque;
use std::time::Duration;

use tokio::time::Instant;

struct Entry<T> {
    value: T,
    readers_left: usize,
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

    #[inline]
    pub(super) fn push(&mut self, value: T, readers: usize, removed: &mut Removed<T>) {
        self.entries.push_back(Entry {
            value,
            readers_left: readers,
        });
        self.tail += 1;
        if self.max_kept > 0 {
            self.kept = self.max_kept.min(self.kept + 1);
            if self.max_age.is_some() {
                self.emitted_at.push_back(Instant::now());
            }
        }
        if self.max_kept > 0 || readers == 0 {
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
            let is_too_old = |at: &mut Instant| now - *at >= max_age;
            while self.emitted_at.pop_front_if(is_too_old).is_some() {}
            self.kept = self.emitted_at.len();
        }
        while self.entries.len() > self.kept {
            let is_lost = self.head() < self.floor;
            let is_unneeded = |entry: &mut Entry<T>| is_lost || entry.readers_left == 0;
            let Some(entry) = self.entries.pop_front_if(is_unneeded) else {
                break;
            };
            match removed.first {
                None => removed.first = Some(entry.value),
                Some(_) => removed.rest.push(entry.value),
            }
        }
    }

    /// Gives up the claim of a reader that has copied all values below `next`.
    pub(super) fn leave(&mut self, next: u64, removed: &mut Removed<T>) {
        let first = next.saturating_sub(self.head()) as usize;
        for entry in self.entries.range_mut(first..) {
            entry.readers_left -= 1;
        }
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
    #[inline]
    pub(super) fn copy(&mut self, next: &mut u64, most: usize, batch: &mut VecDeque<T>) {
        let mut left = most.min((self.tail - *next) as usize);
        if *next == self.head() {
            let not_kept = left.min(self.entries.len() - self.kept);
            let last_needed = self
                .entries
                .partition_point(|entry| entry.readers_left <= 1);
            let taken = not_kept.min(last_needed);
            batch.extend(self.entries.drain(..taken).map(|entry| entry.value));
            *next += taken as u64;
            left -= taken;
        }
        let first = (*next - self.head()) as usize;
        // One value at a time, so that a `clone` that panics leaves the counts right.
        batch.extend(self.entries.range_mut(first..first + left).map(|entry| {
            let value = entry.value.clone();
            entry.readers_left -= 1;
            *next += 1;
            value
        }));
    }
}
