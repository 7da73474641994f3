//! The choice between waiting and dropping.

/// What [`prefetch`](crate::FlowExt::prefetch) does while its buffer is full.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[doc(alias("BufferOverflow", "BackpressureOverflowStrategy"))]
pub enum Overflow {
    /// Stops reading the input. Nothing is lost.
    Wait,
    /// Drops each item that arrives.
    DropNewest,
    /// Drops the oldest item to make room for each that arrives.
    DropOldest,
}

impl Overflow {
    /// The size hint of the output, given that of the input.
    pub(super) fn size_hint(self, (least, most): (usize, Option<usize>)) -> (usize, Option<usize>) {
        (if self == Self::Wait { least } else { 0 }, most)
    }
}
