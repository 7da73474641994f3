//! Only the end of a stream.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use futures_core::{FusedStream, Stream};
use pin_project_lite::pin_project;

use super::feed::Feed;
use super::window::Newest;

pin_project! {
    /// The stream of [`take_last`](crate::FlowExt::take_last).
    #[derive(Debug)]
    #[must_use = "streams do nothing unless polled"]
    pub struct TakeLast<S, T> {
        #[pin]
        input: Feed<S>,
        newest: Newest<T>,
    }
}

impl<S, T> TakeLast<S, T> {
    pub(super) fn new(input: S, n: usize) -> Self {
        Self {
            input: Feed::new(input),
            newest: Newest::new(n),
        }
    }
}

impl<S: Stream<Item = T>, T> Stream for TakeLast<S, T> {
    type Item = T;

    #[inline]
    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let this = self.project();
        ready!(this.input.poll_find_map(cx, |item| {
            this.newest.push(item);
            None::<()>
        }));
        Poll::Ready(this.newest.items.pop_front())
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        let Newest { items, n } = &self.newest;
        let (least, most) = self.input.hint_by(items.len(), |items| items.min(*n));
        (least, most.or(Some(*n)))
    }
}

impl<S, T> FusedStream for TakeLast<S, T>
where
    Self: Stream,
{
    fn is_terminated(&self) -> bool {
        self.input.has_ended() && self.newest.items.is_empty()
    }
}
