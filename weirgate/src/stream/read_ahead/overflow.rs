//! The choice between waiting and dropping.

/// What [`prefetch`](crate::FlowExt::prefetch) does while its buffer is full.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[doc(alias("BufferOverflow", "BackpressureOverflowStrategy"))]
pub enum Overflow {
    /// Stops reading the input. Nothing is lost.
    Wait,
    /// Drops each item that arrives.
    ///
    /// With a capacity of 0, that is each item that the consumer is not waiting for. It waits from
    /// a poll that finds nothing until the next item, even if that `next()` is dropped meanwhile.
    ///
    /// ```
    /// use std::time::Duration;
    /// use futures::{StreamExt, stream};
    /// use tokio::time::sleep;
    /// use weirgate::{FlowExt, Overflow};
    ///
    /// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
    /// let after = async |ms, frame| {
    ///     sleep(Duration::from_millis(ms)).await;
    ///     frame
    /// };
    /// let frames = stream::iter(0..6).then(move |frame| after(100, frame));
    /// let drawn = frames.prefetch(0, Overflow::DropNewest).then(|frame| after(130, frame));
    /// assert_eq!(drawn.collect::<Vec<_>>().await, [0, 2, 4]);
    /// # }
    /// ```
    #[doc(alias("DROP_LATEST", "onBackpressureDrop"))]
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
