//! All but the end of a stream.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use futures_core::{FusedStream, Stream};
use pin_project_lite::pin_project;

use super::common::fused::Fused;
use super::common::newest::Newest;

pin_project! {
    /// The stream of [`skip_last`](crate::FlowExt::skip_last).
    #[derive(Debug)]
    #[must_use = "streams do nothing unless polled"]
    pub struct SkipLast<S, T> {
        #[pin]
        input: Fused<S>,
        newest: Newest<T>,
    }
}

impl<S, T> SkipLast<S, T> {
    pub(crate) fn new(input: S, n: usize) -> Self {
        Self {
            input: Fused::new(input),
            newest: Newest::new(n),
        }
    }
}

impl<S: Stream<Item = T>, T> Stream for SkipLast<S, T> {
    type Item = T;

    #[inline]
    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let this = self.project();
        let oldest = ready!(this.input.poll_find_map(cx, |item| this.newest.push(item)));
        if oldest.is_none() {
            drop(this.newest.take());
        }
        Poll::Ready(oldest)
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        let room = self.newest.max_len() - self.newest.len();
        self.input.hint_by(0, |items| items.saturating_sub(room))
    }
}

impl<S, T> FusedStream for SkipLast<S, T>
where
    Self: Stream,
{
    fn is_terminated(&self) -> bool {
        self.input.has_ended()
    }
}
