//! Only the end of a stream.

use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::vec;

use futures_core::{FusedStream, Stream};
use pin_project_lite::pin_project;

use super::common::fused::Fused;
use super::common::newest::Newest;

pin_project! {
    /// The stream of [`take_last`](crate::FlowExt::take_last).
    #[derive(Debug)]
    #[must_use = "streams do nothing unless polled"]
    pub struct TakeLast<S, T> {
        #[pin]
        input: Fused<S>,
        newest: Newest<T>,
        // The newest items move here when the input ends.
        last: vec::IntoIter<T>,
    }
}

impl<S, T> TakeLast<S, T> {
    pub(crate) fn new(input: S, n: usize) -> Self {
        Self {
            input: Fused::new(input),
            newest: Newest::new(n),
            last: vec::IntoIter::default(),
        }
    }
}

impl<S: Stream<Item = T>, T> Stream for TakeLast<S, T> {
    type Item = T;

    #[inline]
    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let this = self.project();
        if !this.input.has_ended() {
            ready!(this.input.poll_find_map(cx, |item| {
                this.newest.push(item);
                None::<()>
            }));
            *this.last = this.newest.take().into_iter();
        }
        Poll::Ready(this.last.next())
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        let (held, n) = (self.newest.len() + self.last.len(), self.newest.max_len());
        let (least, most) = self.input.hint_by(held, |items| items.min(n));
        (least, most.or(Some(n)))
    }
}

impl<S, T> FusedStream for TakeLast<S, T>
where
    Self: Stream,
{
    fn is_terminated(&self) -> bool {
        self.input.has_ended() && self.last.as_slice().is_empty()
    }
}
