//! Giving back the memory of a buffer that a backlog made large.

use std::collections::VecDeque;
use std::hash::Hash;

use foldhash::HashMap;

/// A buffer keeps room for this many items or bytes, so one of a usual size never allocates again.
const KEPT_ITEMS: usize = 1024;
const KEPT_BYTES: usize = 256 * 1024;

#[inline]
fn kept_capacity<T>() -> usize {
    let items = KEPT_BYTES.checked_div(size_of::<T>());
    items.map_or(usize::MAX, |items| items.max(KEPT_ITEMS))
}

/// Whether a buffer is large, and so empty that the items which have left it pay for a move.
#[inline]
pub(crate) fn is_sparse<T>(len: usize, capacity: usize) -> bool {
    capacity > kept_capacity::<T>() && len < capacity / 8
}

/// Call after items have left.
#[inline]
pub(crate) fn shrink_if_sparse<T>(buffer: &mut VecDeque<T>) {
    if is_sparse::<T>(buffer.len(), buffer.capacity()) {
        shrink(buffer);
    }
}

#[cold]
#[inline(never)]
fn shrink<T>(buffer: &mut VecDeque<T>) {
    buffer.shrink_to(kept_capacity::<T>().max(2 * buffer.len()));
}

/// Gives memory back after a burst, once the removals have paid for moving what is left.
pub(crate) fn shrink_map_if_sparse<K: Eq + Hash, V>(map: &mut HashMap<K, V>) {
    if map.capacity() > 8 * map.len().max(8) {
        map.shrink_to(2 * map.len());
    }
}
