//! How far one reader has read, as producers see it without stopping the reader.

use std::collections::VecDeque;
use std::sync::Arc;

use crate::sparse::shrink_if_sparse;
use crate::sync::{AtomicU64, AtomicUsize, Gap, Ordering};

/// A producer waits for this reader to advance.
const AWAITED: u64 = 1;
const ONE_VALUE: u64 = 2;

/// The number of the next value that the reader will hand out. One word holds that and the flag, so
/// an advance and a producer's wait cannot miss each other.
#[repr(C)]
pub(super) struct Cursor {
    word: AtomicU64,
    /// Its place among the `Cursors`, which changes only under the lock.
    index: AtomicUsize,
    _gap: Gap,
}

impl Cursor {
    #[inline]
    pub(super) fn position(&self) -> u64 {
        self.word.load(Ordering::Acquire) / ONE_VALUE
    }

    /// True if a producer waits for this, and the reader has to call `unblock`.
    #[inline]
    pub(super) fn advance(&self, count: u64) -> bool {
        self.word.fetch_add(count * ONE_VALUE, Ordering::AcqRel) & AWAITED != 0
    }

    /// Asks the reader to report its next advance, if it is still at `position`.
    pub(super) fn await_advance_from(&self, position: u64) -> bool {
        let (plain, awaited) = (position * ONE_VALUE, (position * ONE_VALUE) | AWAITED);
        let word = &self.word;
        // Reading first leaves the cache line of a reader that is ahead unclaimed.
        word.load(Ordering::Relaxed) == plain
            && word
                .compare_exchange(plain, awaited, Ordering::AcqRel, Ordering::Acquire)
                .is_ok()
    }

    /// True if a producer was waiting.
    pub(super) fn stop_awaiting(&self) -> bool {
        self.word.fetch_and(!AWAITED, Ordering::AcqRel) & AWAITED != 0
    }
}

/// The cursors of the live readers. It has no gaps, so readers that have left cost producers nothing.
#[derive(Default)]
pub(super) struct Cursors(VecDeque<Arc<Cursor>>);

impl Cursors {
    pub(super) fn add(&mut self, position: u64) -> Arc<Cursor> {
        let cursor = Arc::new(Cursor {
            word: AtomicU64::new(position * ONE_VALUE),
            index: AtomicUsize::new(self.0.len()),
            _gap: Gap::default(),
        });
        self.0.push_back(cursor.clone());
        cursor
    }

    pub(super) fn remove(&mut self, cursor: &Cursor) {
        let index = cursor.index.load(Ordering::Relaxed);
        self.0.swap_remove_back(index);
        shrink_if_sparse(&mut self.0);
        if let Some(moved) = self.0.get(index) {
            moved.index.store(index, Ordering::Relaxed);
        }
    }

    #[inline]
    pub(super) fn len(&self) -> usize {
        self.0.len()
    }

    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    #[inline]
    pub(super) fn iter(&self) -> impl Iterator<Item = &Cursor> {
        self.0.iter().map(Arc::as_ref)
    }
}
