//! How far one reader has read, as producers see it without stopping the reader.

use crate::sync::{AtomicU64, Gap, Ordering};

/// A producer waits for this reader's next step.
const AWAITED: u64 = 1;
const STEP: u64 = 2;

/// The number of the next value that the reader will hand out. One word holds that and the flag, so
/// a step and a producer's wait cannot miss each other.
#[repr(C)]
pub(super) struct Cursor {
    word: AtomicU64,
    _gap: Gap,
}

impl Cursor {
    pub(super) fn at(position: u64) -> Self {
        Self {
            word: AtomicU64::new(position * STEP),
            _gap: Gap::default(),
        }
    }

    #[inline]
    pub(super) fn position(&self) -> u64 {
        self.word.load(Ordering::Acquire) / STEP
    }

    /// True if a producer waits for this, and the reader has to tell the hub.
    #[inline]
    pub(super) fn advance(&self, steps: u64) -> bool {
        self.word.fetch_add(steps * STEP, Ordering::AcqRel) & AWAITED != 0
    }

    /// Waits for the next step, if the reader is still at `position`.
    pub(super) fn await_step_from(&self, position: u64) -> bool {
        let word = position * STEP;
        (self.word.load(Ordering::Relaxed) == word)
            && (self.word.compare_exchange(
                word,
                word | AWAITED,
                Ordering::AcqRel,
                Ordering::Acquire,
            ))
            .is_ok()
    }

    /// True if a producer was waiting.
    pub(super) fn stop_awaiting(&self) -> bool {
        self.word.fetch_and(!AWAITED, Ordering::AcqRel) & AWAITED != 0
    }
}
