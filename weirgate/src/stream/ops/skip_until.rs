//! Dropping items until a future is ready.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use futures_core::{FusedStream, Stream};
use pin_project_lite::pin_project;

use super::common::fused::Fused;
use super::common::read_budget::ReadBudget;
use crate::budget::Steps;

pin_project! {
    /// The stream of [`skip_until`](crate::FlowExt::skip_until).
    #[derive(Debug)]
    #[must_use = "streams do nothing unless polled"]
    pub struct SkipUntil<S, Fut, T> {
        #[pin]
        input: Fused<S>,
        // `None` once it has been ready.
        #[pin]
        signal: Option<Fut>,
        // An item is dropped only if the signal is still pending after the item was read. Another
        // thread may have given the signal, and then sent the item.
        held: Option<T>,
        read_budget: ReadBudget,
        steps: Steps,
    }
}

impl<S, Fut, T> SkipUntil<S, Fut, T> {
    pub(crate) fn new(input: S, signal: Fut) -> Self {
        Self {
            input: Fused::new(input),
            signal: Some(signal),
            held: None,
            read_budget: ReadBudget::default(),
            steps: Steps::default(),
        }
    }
}

impl<S: Stream<Item = T>, Fut: Future, T> Stream for SkipUntil<S, Fut, T> {
    type Item = T;

    #[inline]
    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<T>> {
        let mut this = self.project();
        while let Some(mut signal) = this.signal.as_mut().as_pin_mut() {
            let mut has_fired = false;
            ready!(this.read_budget.poll(cx, |cx| {
                ready!(signal.as_mut().poll(cx));
                has_fired = true;
                Poll::Ready(false)
            }));
            if has_fired {
                this.signal.set(None);
                match this.held.take() {
                    None => break,
                    item => return Poll::Ready(item),
                }
            }
            if this.held.take().is_some() {
                ready!(this.steps.poll_step(cx));
            }
            *this.held = ready!(this.input.as_mut().poll_next(cx));
            if this.held.is_none() {
                this.signal.set(None);
            }
        }
        this.input.poll_next(cx)
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        let (least, most) = self.input.hint_plus(usize::from(self.held.is_some()));
        (if self.signal.is_some() { 0 } else { least }, most)
    }
}

impl<S: Stream<Item = T>, Fut: Future, T> FusedStream for SkipUntil<S, Fut, T> {
    fn is_terminated(&self) -> bool {
        self.input.has_ended()
    }
}
