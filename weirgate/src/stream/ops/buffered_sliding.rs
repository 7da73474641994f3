//! A window that grows, slides and shrinks.

use std::mem;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use futures_core::{FusedStream, Stream};
use pin_project_lite::pin_project;

use super::common::fused::Fused;
use super::common::window::Window;

pin_project! {
    /// The stream of [`buffered_sliding`](crate::FlowExt::buffered_sliding).
    #[derive(Debug)]
    #[must_use = "streams do nothing unless polled"]
    pub struct BufferedSliding<S, T> {
        #[pin]
        input: Fused<S>,
        window: Window<T>,
        // While the window grows, what it holds has been given already.
        growing: bool,
    }
}

impl<S, T> BufferedSliding<S, T> {
    #[track_caller]
    pub(crate) fn new(input: S, size: usize) -> Self {
        Self {
            input: Fused::new(input),
            window: Window::new(size, 1),
            growing: true,
        }
    }
}

impl<S: Stream<Item = T>, T: Clone> Stream for BufferedSliding<S, T> {
    type Item = Vec<T>;

    #[inline]
    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let this = self.project();
        let Some(item) = ready!(this.input.poll_next(cx)) else {
            if mem::take(this.growing) {
                this.window.pop_partial();
            }
            return Poll::Ready(this.window.pop_partial());
        };
        let full = this.window.push(item);
        *this.growing = full.is_none();
        Poll::Ready(full.or_else(|| Some(this.window.items().to_vec())))
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        let held = self.window.items().len();
        if !self.growing {
            return self.input.hint_plus(held);
        }
        // A window for each item to come, and then one for each step down from the longest.
        let shrinking = |items: usize| {
            items
                .saturating_add(held)
                .min(self.window.size())
                .saturating_sub(1)
        };
        let (least, most) = self.input.hint_plus(0);
        (
            least.saturating_add(shrinking(least)),
            most.and_then(|most| most.checked_add(shrinking(most))),
        )
    }
}

impl<S, T> FusedStream for BufferedSliding<S, T>
where
    Self: Stream,
{
    fn is_terminated(&self) -> bool {
        self.input.has_ended() && self.window.items().is_empty()
    }
}
