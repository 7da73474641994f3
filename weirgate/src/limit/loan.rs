//! Free slots that can be taken and returned without the lock.
//!
//! One word holds the free slots and the endings that the ledger has not seen yet. The ledger
//! recalls the word before every edit, and lends again only if a slot is free. So a slot taken
//! here never jumps the queue, and a slot returned here never has a waiter to wake.

use crate::sync::{AtomicU64, Ordering};
use crate::task::Ending;

/// A run of bits in the word.
#[derive(Clone, Copy)]
struct Field {
    shift: u32,
    max: u64,
}

const FREE: Field = Field::new(0, 31);
const COMPLETED: Field = Field::new(31, 16);
const FAILED: Field = Field::new(47, 16);
const LENT: u64 = 1 << 63;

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

pub(super) struct Recalled {
    pub(super) free: usize,
    pub(super) completed: u64,
    pub(super) failed: u64,
}

pub(super) struct Loan(AtomicU64);

impl Loan {
    pub(super) fn new() -> Self {
        Self(AtomicU64::new(0))
    }

    #[inline]
    pub(super) fn take(&self) -> bool {
        self.update(|word| (FREE.of(word) > 0).then(|| word - 1))
    }

    #[inline]
    pub(super) fn has_free(&self) -> bool {
        FREE.of(self.0.load(Ordering::Relaxed)) > 0
    }

    /// False if the ledger has to take the slot back itself.
    #[inline]
    pub(super) fn give_back(&self, ending: Ending) -> bool {
        let total = match ending {
            Ending::Completed => COMPLETED,
            Ending::Failed => FAILED,
            Ending::Panicked | Ending::Aborted => return false,
        };
        self.update(|word| {
            let word = (word & LENT != 0).then_some(word)?;
            FREE.incremented(total.incremented(word)?)
        })
    }

    /// Lends up to `free` slots, and returns how many.
    pub(super) fn lend(&self, free: usize) -> usize {
        // Half the field is left for slots that were granted under the lock and come back here.
        let lent = free.min(FREE.max as usize / 2);
        self.0.store(LENT | lent as u64, Ordering::Release);
        lent
    }

    pub(super) fn recall(&self) -> Recalled {
        let word = self.0.swap(0, Ordering::AcqRel);
        Recalled {
            free: FREE.of(word) as usize,
            completed: COMPLETED.of(word),
            failed: FAILED.of(word),
        }
    }

    #[inline]
    fn update(&self, f: impl FnMut(u64) -> Option<u64>) -> bool {
        let updated = self.0.fetch_update(Ordering::AcqRel, Ordering::Relaxed, f);
        updated.is_ok()
    }
}
