//! Flattening in which the current inner stream wins.

use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use futures_core::{FusedStream, Stream};
use pin_project_lite::pin_project;

use super::common::fused::Fused;
use super::common::poll_on_wake::PollOnWake;
use super::common::read_budget::ReadBudget;
use crate::budget::Steps;

pin_project! {
    /// The stream of [`exhaust_map`](crate::FlowExt::exhaust_map).
    #[must_use = "streams do nothing unless polled"]
    pub struct ExhaustMap<S, F, I, R> {
        #[pin]
        input: Fused<PollOnWake<S>>,
        f: F,
        #[pin]
        inner: Fused<I>,
        // The inner stream's item, while the input that came before it is being dropped.
        held: Option<R>,
        inner_budget: ReadBudget,
        input_budget: ReadBudget,
        steps: Steps,
    }
}

impl<S, F, I, R> ExhaustMap<S, F, I, R> {
    pub(crate) fn new(input: S, f: F) -> Self {
        Self {
            input: Fused::new(PollOnWake::new(input)),
            f,
            inner: Fused::ended(),
            held: None,
            inner_budget: ReadBudget::default(),
            input_budget: ReadBudget::default(),
            steps: Steps::default(),
        }
    }
}

impl<S, F, I, R> Stream for ExhaustMap<S, F, I, R>
where
    S: Stream,
    F: FnMut(S::Item) -> I,
    I: Stream<Item = R>,
{
    type Item = R;

    #[inline]
    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<R>> {
        let mut this = self.project();
        // The inner stream is asked first, so that input is dropped only if it really goes on.
        while this.held.is_none() {
            if this.inner.has_ended() {
                let Some(item) = ready!(this.input.as_mut().poll_next(cx)) else {
                    return Poll::Ready(None);
                };
                this.inner.set(Fused::new((this.f)(item)));
            }
            ready!(this.inner_budget.poll(cx, |cx| {
                *this.held = ready!(this.inner.as_mut().poll_next(cx));
                Poll::Ready(false)
            }));
            if !this.inner.has_ended() {
                break;
            }
            ready!(this.steps.poll_step(cx));
        }
        ready!(this.input_budget.poll_backlog(this.input, cx, drop));
        match this.held.take() {
            None => Poll::Pending,
            item => Poll::Ready(item),
        }
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        let (least, most) = self.inner.hint_plus(usize::from(self.held.is_some()));
        (least, most.filter(|_| self.input.has_ended()))
    }
}

impl<S, F, I, R> FusedStream for ExhaustMap<S, F, I, R>
where
    Self: Stream,
{
    fn is_terminated(&self) -> bool {
        self.input.has_ended() && self.inner.has_ended()
    }
}

impl<S, F, I, R> fmt::Debug for ExhaustMap<S, F, I, R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ExhaustMap")
            .field("has_inner", &!self.inner.has_ended())
            .finish_non_exhaustive()
    }
}
