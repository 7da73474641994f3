//! Free slots that can be taken and returned without the lock.
//!
//! One word holds the free slots and the endings that the admission has not seen yet. Every edit
//! closes it, and opens it again only if nobody waits. So a slot taken here never jumps the queue,
//! and a slot returned here never has a waiter to wake.
//!
//! A limiter with quotas opens it as *rated*. A slot can then be taken only under the lock, by a caller
//! that spends of the quotas in the same step. That still spares it an edit.

use crate::owner::Ending;
use crate::sync::{AtomicU64, Ordering};

/// A run of bits in the word.
#[derive(Clone, Copy)]
struct Field {
    shift: u32,
    max: u64,
}

const FREE: Field = Field::new(0, 30);
const COMPLETED: Field = Field::new(31, 16);
const FAILED: Field = Field::new(47, 16);
const RATED: u64 = 1 << 30;
const OPEN: u64 = 1 << 63;

impl Field {
    const fn new(shift: u32, bits: u32) -> Self {
        let max = (1 << bits) - 1;
        Self { shift, max }
    }

    #[inline]
    fn of(self, word: u64) -> u64 {
        (word >> self.shift) & self.max
    }

    #[inline]
    fn incremented(self, word: u64) -> Option<u64> {
        (self.of(word) < self.max).then(|| word + (1 << self.shift))
    }
}

/// The work that has come this way since it was opened.
pub(super) struct Used {
    pub(super) started: usize,
    pub(super) completed: usize,
    pub(super) failed: usize,
}

pub(super) struct FastPermits(AtomicU64);

impl FastPermits {
    pub(super) fn new() -> Self {
        Self(AtomicU64::new(0))
    }

    #[inline]
    pub(super) fn is_rated(&self) -> bool {
        self.0.load(Ordering::Relaxed) & RATED != 0
    }

    /// Takes a slot, and gives the count of the endings in the word.
    #[inline]
    pub(super) fn take(&self, is_rated: bool) -> Option<u64> {
        let is_free = |word| FREE.of(word) > 0 && (word & RATED != 0) == is_rated;
        let word = self.update(|word| is_free(word).then(|| word - 1))?;
        Some(COMPLETED.of(word) + FAILED.of(word))
    }

    /// False if the slot has to go back under the lock.
    #[inline]
    pub(super) fn release(&self, ending: Ending) -> bool {
        let total = match ending {
            Ending::Completed => COMPLETED,
            Ending::Failed => FAILED,
            _ => return false,
        };
        let released = self.update(|word| {
            let word = (word & OPEN != 0).then_some(word)?;
            FREE.incremented(total.incremented(word)?)
        });
        released.is_some()
    }

    /// Offers up to `free` slots, and says how many.
    #[inline]
    pub(super) fn open(&self, free: usize, is_rated: bool) -> usize {
        // Half the field is left for slots that were granted under the lock and come back here.
        let offered = free.min(FREE.max as usize / 2);
        let flags = if is_rated { OPEN | RATED } else { OPEN };
        self.0.store(flags | offered as u64, Ordering::Release);
        offered
    }

    #[inline]
    pub(super) fn close(&self, offered: usize) -> Used {
        let word = self.0.swap(0, Ordering::AcqRel);
        let [free, completed, failed] = [FREE, COMPLETED, FAILED].map(|it| it.of(word) as usize);
        Used {
            started: offered + completed + failed - free,
            completed,
            failed,
        }
    }

    #[inline]
    fn update(&self, f: impl FnMut(u64) -> Option<u64>) -> Option<u64> {
        let updated = self.0.fetch_update(Ordering::AcqRel, Ordering::Relaxed, f);
        updated.ok()
    }
}
