//! The input of an operator that pulls.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use futures_core::Stream;
use pin_project_lite::pin_project;

use crate::budget;
use crate::stream::hint::hint_plus;

/// Gathering an item costs less than counting a step of the budget, so this many share one.
pub(crate) const ITEMS_PER_STEP: usize = 16;

pin_project! {
    /// A stream that is dropped as soon as it ends, and so is never polled past its end.
    #[derive(Debug)]
    pub(crate) struct Feed<S> {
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

    /// Drops the stream.
    pub fn close(self: Pin<&mut Self>) {
        self.project().stream.set(None);
    }
}

impl<S: Stream> Feed<S> {
    #[inline(always)]
    pub fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<S::Item>> {
        let Some(stream) = self.as_mut().project().stream.as_pin_mut() else {
            return Poll::Ready(None);
        };
        let item = ready!(stream.poll_next(cx));
        if item.is_none() {
            self.close();
        }
        Poll::Ready(item)
    }

    /// Hands up to `count` items to `keep`, which says whether it wants more. False if it does not,
    /// or if the stream ends. The caller pays for the run with a step of the budget.
    #[inline]
    pub fn poll_run(
        mut self: Pin<&mut Self>,
        count: usize,
        cx: &mut Context<'_>,
        mut keep: impl FnMut(S::Item) -> bool,
    ) -> Poll<bool> {
        let Some(mut stream) = self.as_mut().project().stream.as_pin_mut() else {
            return Poll::Ready(false);
        };
        for _ in 0..count {
            let Some(item) = ready!(stream.as_mut().poll_next(cx)) else {
                self.close();
                return Poll::Ready(false);
            };
            if !keep(item) {
                return Poll::Ready(false);
            }
        }
        Poll::Ready(true)
    }

    /// Hands items to `take` until it has an output or the stream ends.
    #[inline]
    pub fn poll_find_map<R>(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        mut take: impl FnMut(S::Item) -> Option<R>,
    ) -> Poll<Option<R>> {
        let mut unpaid = 0;
        while let Some(item) = ready!(self.as_mut().poll_next(cx)) {
            if let Some(output) = take(item) {
                return Poll::Ready(Some(output));
            }
            unpaid += 1;
            if unpaid == ITEMS_PER_STEP {
                ready!(budget::poll_step(cx));
                unpaid = 0;
            }
        }
        Poll::Ready(None)
    }

    /// The stream's size hint, plus `held`.
    pub fn hint_plus(&self, held: usize) -> (usize, Option<usize>) {
        hint_plus(self.stream.as_ref(), held)
    }

    /// The size hint of an operator that makes `outputs(n)` from `n` items, `held` ones included.
    ///
    /// More items must never make fewer outputs.
    pub fn hint_by(&self, held: usize, outputs: impl Fn(usize) -> usize) -> (usize, Option<usize>) {
        let (least, most) = self.hint_plus(held);
        (outputs(least), most.map(outputs))
    }

    /// The size hint of an operator that gives every item in a batch of at most `max_len`, and has
    /// `held` items towards the next.
    pub fn hint_batches(&self, held: usize, max_len: usize) -> (usize, Option<usize>) {
        let (least, _) = self.hint_plus(held);
        let (_, most) = self.hint_plus(held.min(1));
        (least.div_ceil(max_len), most)
    }
}
