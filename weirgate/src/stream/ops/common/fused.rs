//! An operator's input, and the loops that read it.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use futures_core::Stream;
use pin_project_lite::pin_project;

use crate::budget;
use crate::stream::hint::hint_plus;

/// Taking a ready item costs about a nanosecond, so this many share one unit of Tokio's budget.
const ITEMS_PER_UNIT: u8 = 64;

pin_project! {
    /// A stream that is dropped as soon as it ends, and so is never polled past its end.
    #[derive(Debug)]
    pub(crate) struct Fused<S> {
        #[pin]
        stream: Option<S>,
        // Items taken with no output since the last unit of budget was spent.
        unpaid: u8,
    }
}

impl<S> Fused<S> {
    pub fn new(stream: S) -> Self {
        let stream = Some(stream);
        Self { stream, unpaid: 0 }
    }

    pub fn ended() -> Self {
        Self {
            stream: None,
            unpaid: 0,
        }
    }

    pub fn has_ended(&self) -> bool {
        self.stream.is_none()
    }

    /// Drops the stream.
    pub fn close(self: Pin<&mut Self>) {
        self.project().stream.set(None);
    }

    /// Counts an item that gave no output, so that an endless run of them yields.
    #[inline]
    pub fn poll_count_item(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        let unpaid = self.project().unpaid;
        *unpaid += 1;
        if *unpaid < ITEMS_PER_UNIT {
            return Poll::Ready(());
        }
        *unpaid = 0;
        budget::poll_step(cx)
    }
}

impl<S: Stream> Fused<S> {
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
    /// or if the stream ends.
    #[inline]
    pub fn poll_run(
        mut self: Pin<&mut Self>,
        count: usize,
        cx: &mut Context<'_>,
        mut keep: impl FnMut(S::Item) -> bool,
    ) -> Poll<bool> {
        for _ in 0..count {
            if !ready!(self.as_mut().poll_next(cx)).is_some_and(&mut keep) {
                return Poll::Ready(false);
            }
            ready!(self.as_mut().poll_count_item(cx));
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
        while let Some(item) = ready!(self.as_mut().poll_next(cx)) {
            if let Some(output) = take(item) {
                return Poll::Ready(Some(output));
            }
            ready!(self.as_mut().poll_count_item(cx));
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
