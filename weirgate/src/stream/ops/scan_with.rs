//! A running fold, from a seed that is computed late.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use futures_core::{FusedStream, Stream};
use pin_project_lite::pin_project;

use super::common::fused::Fused;

pin_project! {
    /// The stream of [`scan_with`](crate::FlowExt::scan_with).
    #[must_use = "streams do nothing unless polled"]
    pub struct ScanWith<S, G, F, A> {
        #[pin]
        input: Fused<S>,
        seed: Option<G>,
        f: F,
        accumulator: Option<A>,
    }
}

impl<S, G, F, A> ScanWith<S, G, F, A> {
    pub(crate) fn new(input: S, seed: G, f: F) -> Self {
        Self {
            input: Fused::new(input),
            seed: Some(seed),
            f,
            accumulator: None,
        }
    }
}

impl<S, G, F, A> Stream for ScanWith<S, G, F, A>
where
    S: Stream,
    G: FnOnce() -> A,
    F: FnMut(A, S::Item) -> A,
    A: Clone,
{
    type Item = A;

    #[inline]
    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let this = self.project();
        *this.accumulator = match this.seed.take() {
            Some(seed) => Some(seed()),
            None => {
                let item = ready!(this.input.poll_next(cx));
                this.accumulator
                    .take()
                    .zip(item)
                    .map(|(so_far, item)| (this.f)(so_far, item))
            }
        };
        Poll::Ready(this.accumulator.clone())
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        self.input.hint_plus(usize::from(self.seed.is_some()))
    }
}

impl<S, G, F, A> FusedStream for ScanWith<S, G, F, A>
where
    Self: Stream,
{
    fn is_terminated(&self) -> bool {
        self.input.has_ended()
    }
}

opaque_debug!(ScanWith<S, G, F, A>);
