//! A gate that a future opens.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use futures_core::{FusedStream, Stream};
use pin_project_lite::pin_project;

use super::common::feed::Feed;
use super::common::turn::Turn;
use crate::budget::Steps;

pin_project! {
    /// The stream of [`skip_until`](crate::FlowExt::skip_until).
    #[derive(Debug)]
    #[must_use = "streams do nothing unless polled"]
    pub struct SkipUntil<S, Fut, T> {
        #[pin]
        input: Feed<S>,
        // `None` once it is open.
        #[pin]
        gate: Option<Fut>,
        // An item is dropped only if the gate is still shut after it was read. Another thread may
        // have opened the gate, and then sent it.
        held: Option<T>,
        turn: Turn,
        steps: Steps,
    }
}

impl<S, Fut, T> SkipUntil<S, Fut, T> {
    pub(crate) fn new(input: S, gate: Fut) -> Self {
        Self {
            input: Feed::new(input),
            gate: Some(gate),
            held: None,
            turn: Turn::default(),
            steps: Steps::default(),
        }
    }
}

impl<S: Stream<Item = T>, Fut: Future, T> Stream for SkipUntil<S, Fut, T> {
    type Item = T;

    #[inline]
    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<T>> {
        let mut this = self.project();
        while let Some(mut gate) = this.gate.as_mut().as_pin_mut() {
            let mut is_open = false;
            ready!(this.turn.poll(cx, |cx| {
                ready!(gate.as_mut().poll(cx));
                is_open = true;
                Poll::Ready(false)
            }));
            if is_open {
                this.gate.set(None);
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
                this.gate.set(None);
            }
        }
        this.input.poll_next(cx)
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        let (least, most) = self.input.hint_plus(usize::from(self.held.is_some()));
        (if self.gate.is_some() { 0 } else { least }, most)
    }
}

impl<S: Stream<Item = T>, Fut: Future, T> FusedStream for SkipUntil<S, Fut, T> {
    fn is_terminated(&self) -> bool {
        self.input.has_ended()
    }
}
