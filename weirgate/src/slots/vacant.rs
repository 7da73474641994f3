//! The slots that are free for reuse. A set of one page needs no allocation for them.

use super::wakers::PAGE;

#[derive(Default)]
pub(super) struct Vacant {
    pub(super) len: usize,
    /// Those of the first page, a bit each.
    first: u64,
    others: Vec<usize>,
}

impl Vacant {
    #[inline]
    pub(super) fn push(&mut self, slot: usize) {
        self.len += 1;
        if slot < PAGE {
            self.first |= 1 << slot;
        } else {
            self.others.push(slot);
        }
    }

    #[inline]
    pub(super) fn pop(&mut self) -> Option<usize> {
        self.len = self.len.checked_sub(1)?;
        if self.first == 0 {
            return self.others.pop();
        }
        let slot = self.first.trailing_zeros() as usize;
        self.first &= self.first - 1;
        Some(slot)
    }
}
