//! The last item of each burst.

use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use futures_core::{FusedStream, Stream};
use pin_project_lite::pin_project;

use super::common::bursts::Bursts;

pin_project! {
    /// The stream of [`debounce`](crate::FlowExt::debounce).
    #[derive(Debug)]
    #[must_use = "streams do nothing unless polled"]
    pub struct Debounce<S, T> {
        #[pin]
        bursts: Bursts<S>,
        last: Option<T>,
    }
}

impl<S, T> Debounce<S, T> {
    pub(crate) fn new(input: S, quiet: Duration) -> Self {
        Self {
            bursts: Bursts::new(input, quiet),
            last: None,
        }
    }

    /// Ends a burst at most `max_wait` after its first item, so that an input that is never quiet
    /// still gives output.
    #[doc(alias = "maxWait")]
    pub fn max_wait(mut self, max_wait: Duration) -> Self {
        self.bursts.set_max_wait(max_wait);
        self
    }
}

impl<S: Stream<Item = T>, T> Stream for Debounce<S, T> {
    type Item = T;

    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<T>> {
        let this = self.project();
        ready!(this.bursts.poll_burst(cx, |item| {
            *this.last = Some(item);
            true
        }));
        Poll::Ready(this.last.take())
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        let (least, most) = self.bursts.input().hint_plus(self.last.is_some().into());
        (least.min(1), most)
    }
}

impl<S: Stream<Item = T>, T> FusedStream for Debounce<S, T> {
    fn is_terminated(&self) -> bool {
        self.bursts.is_terminated()
    }
}
