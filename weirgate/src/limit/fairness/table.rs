//! Hash tables for tickets and keys.
//!
//! Callers can choose neither: tickets count up, and keys are keyed hashes already. So one
//! multiplication spreads them well enough.

use std::collections::HashMap;
use std::hash::{BuildHasherDefault, Hasher};

pub(super) type Table<V> = HashMap<u64, V, BuildHasherDefault<Spread>>;

/// Whether a collection has so much spare room that its removals have paid for shrinking it.
pub(super) fn is_sparse(len: usize, capacity: usize) -> bool {
    capacity > 8 * len.max(8)
}

#[derive(Default)]
pub(super) struct Spread(u64);

impl Hasher for Spread {
    fn write(&mut self, _: &[u8]) {
        unreachable!("a table's keys are `u64`s");
    }

    fn write_u64(&mut self, number: u64) {
        const GOLDEN_RATIO: u128 = 0x9E37_79B9_7F4A_7C15;
        let product = u128::from(number) * GOLDEN_RATIO;
        self.0 = (product >> 64) as u64 ^ product as u64;
    }

    fn finish(&self) -> u64 {
        self.0
    }
}
