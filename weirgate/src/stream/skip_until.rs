//! A gate that a future opens.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use futures_core::{FusedStream, Stream};
use pin_project_lite::pin_project;

use super::feed::poll_fused;
use super::hint_plus;
use super::turn::Turn;
use crate::budget::poll_step;

pin_project! {
    /// The stream of [`skip_until`](crate::FlowExt::skip_until).
    #[derive(Debug)]
    #[must_use = "streams do nothing unless polled"]
    pub struct SkipUntil<S, Fut> {
        #[pin]
        input: Option<S>,
        // `None` once it is open.
        #[pin]
        gate: Option<Fut>,
        turn: Turn,
    }
}

impl<S, Fut> SkipUntil<S, Fut> {
    pub(super) fn new(input: S, gate: Fut) -> Self {
        Self {
            input: Some(input),
            gate: Some(gate),
            turn: Turn::default(),
        }
    }
}

impl<S: Stream, Fut: Future> Stream for SkipUntil<S, Fut> {
    type Item = S::Item;

    #[inline]
    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<S::Item>> {
        let mut this = self.project();
        while let Some(mut gate) = this.gate.as_mut().as_pin_mut() {
            let mut is_open = false;
            ready!(this.turn.poll(cx, |cx| {
                ready!(gate.as_mut().poll(cx));
                is_open = true;
                Poll::Ready(false)
            }));
            if is_open || ready!(poll_fused(this.input.as_mut(), cx)).is_none() {
                this.gate.set(None);
            } else {
                ready!(poll_step(cx));
            }
        }
        poll_fused(this.input, cx)
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        let (least, most) = hint_plus(self.input.as_ref(), 0);
        (if self.gate.is_some() { 0 } else { least }, most)
    }
}

impl<S: Stream, Fut: Future> FusedStream for SkipUntil<S, Fut> {
    fn is_terminated(&self) -> bool {
        self.input.is_none()
    }
}
