//! Each item with the one before it.

use std::pin::Pin;
use std::task::{Context, Poll};

use futures_core::{FusedStream, Stream};
use pin_project_lite::pin_project;

use super::common::fused::Fused;

pin_project! {
    /// The stream of [`pairwise`](crate::FlowExt::pairwise).
    #[derive(Debug)]
    #[must_use = "streams do nothing unless polled"]
    pub struct Pairwise<S, T> {
        #[pin]
        input: Fused<S>,
        previous: Option<T>,
    }
}

impl<S, T> Pairwise<S, T> {
    pub(crate) fn new(input: S) -> Self {
        Self {
            input: Fused::new(input),
            previous: None,
        }
    }
}

impl<S: Stream<Item = T>, T: Clone> Stream for Pairwise<S, T> {
    type Item = (T, T);

    #[inline]
    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let this = self.project();
        this.input.poll_find_map(cx, |item| {
            let previous = this.previous.replace(item.clone())?;
            Some((previous, item))
        })
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        let unpaired = usize::from(self.previous.is_none());
        self.input
            .hint_by(0, |items| items.saturating_sub(unpaired))
    }
}

impl<S, T> FusedStream for Pairwise<S, T>
where
    Self: Stream,
{
    fn is_terminated(&self) -> bool {
        self.input.has_ended()
    }
}
