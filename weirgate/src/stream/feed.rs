//! The input of an operator that pulls.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use futures_core::Stream;
use pin_project_lite::pin_project;

use crate::budget;

pin_project! {
    /// A stream that is dropped as soon as it ends, and so is never polled past its end.
    #[derive(Debug)]
    pub(super) struct Feed<S> {
        #[pin]
        stream: Option<S>,
    }
}

impl<S> Feed<S> {
    pub fn new(stream: S) -> Self {
        let stream = Some(stream);
        Self { stream }
    }

    pub fn ended() -> Self {
        Self { stream: None }
    }

    pub fn has_ended(&self) -> bool {
        self.stream.is_none()
    }
}

impl<S: Stream> Feed<S> {
    #[inline]
    pub fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<S::Item>> {
        poll_fused(self.project().stream, cx)
    }

    /// Hands items to `take` until it has an output or the stream ends.
    #[inline]
    pub fn poll_find_map<R>(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        mut take: impl FnMut(S::Item) -> Option<R>,
    ) -> Poll<Option<R>> {
        let mut taken = 0u8;
        while let Some(item) = ready!(self.as_mut().poll_next(cx)) {
            if let Some(output) = take(item) {
                return Poll::Ready(Some(output));
            }
            // Gathering an item costs less than counting a step.
            taken = (taken + 1) % 16;
            if taken == 0 {
                ready!(budget::poll_step(cx));
            }
        }
        Poll::Ready(None)
    }

    /// The stream's size hint, plus `held`.
    pub fn hint_plus(&self, held: usize) -> (usize, Option<usize>) {
        super::hint_plus(self.stream.as_ref(), held)
    }

    /// The size hint of an operator that makes `outputs(n)` from `n` items, `held` ones included.
    ///
    /// More items must never make fewer outputs.
    pub fn hint_by(&self, held: usize, outputs: impl Fn(usize) -> usize) -> (usize, Option<usize>) {
        let (least, most) = self.hint_plus(held);
        (outputs(least), most.map(outputs))
    }
}

/// Polls an input that is dropped at its end.
#[inline]
pub(super) fn poll_fused<S: Stream>(
    mut input: Pin<&mut Option<S>>,
    cx: &mut Context<'_>,
) -> Poll<Option<S::Item>> {
    let Some(stream) = input.as_mut().as_pin_mut() else {
        return Poll::Ready(None);
    };
    let item = ready!(stream.poll_next(cx));
    if item.is_none() {
        input.set(None);
    }
    Poll::Ready(item)
}
