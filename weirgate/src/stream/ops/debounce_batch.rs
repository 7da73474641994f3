//! All the items of each burst.

use std::mem;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use futures_core::{FusedStream, Stream};
use pin_project_lite::pin_project;

use super::common::bursts::Bursts;
use crate::error::nonzero;

pin_project! {
    /// The stream of [`debounce_batch`](crate::FlowExt::debounce_batch).
    #[derive(Debug)]
    #[must_use = "streams do nothing unless polled"]
    pub struct DebounceBatch<S, T> {
        #[pin]
        bursts: Bursts<S>,
        batch: Vec<T>,
        max_len: usize,
    }
}

impl<S, T> DebounceBatch<S, T> {
    #[track_caller]
    pub(crate) fn new(input: S, quiet: Duration, max_len: usize) -> Self {
        Self {
            bursts: Bursts::new(input, quiet),
            batch: Vec::new(),
            max_len: nonzero("max_len", max_len),
        }
    }

    /// Gives a batch at most `max_wait` after its first item, even if the input is not quiet.
    #[doc(alias = "maxWait")]
    pub fn max_wait(mut self, max_wait: Duration) -> Self {
        self.bursts.set_max_wait(max_wait);
        self
    }
}

impl<S: Stream<Item = T>, T> Stream for DebounceBatch<S, T> {
    type Item = Vec<T>;

    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Vec<T>>> {
        let this = self.project();
        let (batch, max_len) = (this.batch, *this.max_len);
        ready!(this.bursts.poll_burst(cx, |item| {
            batch.push(item);
            batch.len() < max_len
        }));
        // A full batch is likely to be followed by another.
        let room = if batch.len() == max_len { max_len } else { 0 };
        let batch = mem::replace(batch, Vec::with_capacity(room));
        Poll::Ready((!batch.is_empty()).then_some(batch))
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        self.bursts
            .input()
            .hint_batches(self.batch.len(), self.max_len)
    }
}

impl<S: Stream<Item = T>, T> FusedStream for DebounceBatch<S, T> {
    fn is_terminated(&self) -> bool {
        self.bursts.is_terminated()
    }
}
