//! Windows of a fixed size.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use futures_core::{FusedStream, Stream};
use pin_project_lite::pin_project;

use super::common::fused::Fused;
use super::common::window::Window;

pin_project! {
    /// The stream of [`windowed`](crate::FlowExt::windowed) and [`sliding`](crate::FlowExt::sliding).
    #[derive(Debug)]
    #[must_use = "streams do nothing unless polled"]
    pub struct Windowed<S, T> {
        #[pin]
        input: Fused<S>,
        window: Window<T>,
        partial: bool,
    }
}

impl<S, T> Windowed<S, T> {
    #[track_caller]
    pub(crate) fn new(input: S, size: usize, step: usize) -> Self {
        Self {
            input: Fused::new(input),
            window: Window::new(size, step),
            partial: false,
        }
    }

    /// Also gives the windows that the end of the input cuts short, so no item at the end is left out.
    ///
    /// ```
    /// use futures::{StreamExt, stream};
    /// use weirgate::FlowExt;
    ///
    /// # #[tokio::main(flavor = "current_thread")] async fn main() {
    /// let windows: Vec<_> = stream::iter(1..=4).sliding(3).partial().collect().await;
    /// assert_eq!(windows, [vec![1, 2, 3], vec![2, 3, 4], vec![3, 4], vec![4]]);
    /// # }
    /// ```
    #[doc(alias = "partialWindows")]
    pub fn partial(mut self) -> Self {
        self.partial = true;
        self
    }
}

impl<S: Stream<Item = T>, T: Clone> Stream for Windowed<S, T> {
    type Item = Vec<T>;

    #[inline]
    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let this = self.project();
        let full = ready!(this.window.poll_full(this.input, cx));
        Poll::Ready(full.or_else(|| {
            if !*this.partial {
                this.window.clear();
            }
            this.window.pop_partial()
        }))
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        let window = &self.window;
        let shortest = if self.partial { 1 } else { window.size() };
        self.input
            .hint_by(window.items().len(), |items| window.count(items, shortest))
    }
}

impl<S, T> FusedStream for Windowed<S, T>
where
    Self: Stream,
{
    fn is_terminated(&self) -> bool {
        self.input.has_ended() && self.window.items().is_empty()
    }
}
