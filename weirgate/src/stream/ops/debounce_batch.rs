//! All the items of each burst.

use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use futures_core::{FusedStream, Stream};
use pin_project_lite::pin_project;

use super::batch::Batch;

pin_project! {
    /// The stream of [`debounce_batch`](crate::FlowExt::debounce_batch).
    #[derive(Debug)]
    #[must_use = "streams do nothing unless polled"]
    pub struct DebounceBatch<S, T> {
        #[pin]
        batches: Batch<S, T>,
    }
}

impl<S, T> DebounceBatch<S, T> {
    #[track_caller]
    pub(crate) fn new(input: S, quiet: Duration, max_len: usize) -> Self {
        let batches = Batch::new(input, max_len, quiet);
        Self { batches }
    }

    /// Gives a batch at most `max_wait` after its first item, even if the input is not quiet.
    #[doc(alias("maxWait", "bufferingDebounce"))]
    pub fn max_wait(self, max_wait: Duration) -> Self {
        let batches = self.batches.max_wait(max_wait);
        Self { batches }
    }
}

impl<S: Stream<Item = T>, T> Stream for DebounceBatch<S, T> {
    type Item = Vec<T>;

    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Vec<T>>> {
        self.project().batches.poll_next(cx)
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        self.batches.size_hint()
    }
}

impl<S: Stream<Item = T>, T> FusedStream for DebounceBatch<S, T> {
    fn is_terminated(&self) -> bool {
        self.batches.is_terminated()
    }
}
