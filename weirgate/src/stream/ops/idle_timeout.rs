//! Fails a stream whose input keeps it waiting.

use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use futures_core::{FusedStream, Stream};
use pin_project_lite::pin_project;
use tokio::task::coop;
use tokio::time::Instant;

use super::common::fused::Fused;
use crate::budget;
use crate::clock::{self, Timer};
use crate::error::DeadlineExceeded;

pin_project! {
    /// The stream of [`idle_timeout`](crate::FlowExt::idle_timeout).
    #[derive(Debug)]
    #[must_use = "streams do nothing unless polled"]
    pub struct IdleTimeout<S> {
        #[pin]
        input: Fused<S>,
        // Boxed, so that the operator is `Unpin` if its input is.
        timer: Pin<Box<Timer>>,
        limit: Duration,
        // Set when the input first has no item ready.
        deadline: Option<Instant>,
    }
}

impl<S> IdleTimeout<S> {
    pub(crate) fn new(input: S, limit: Duration) -> Self {
        Self {
            input: Fused::new(input),
            timer: Box::pin(Timer::default()),
            limit,
            deadline: None,
        }
    }
}

impl<S: Stream> Stream for IdleTimeout<S> {
    type Item = Result<S::Item, DeadlineExceeded>;

    #[inline]
    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let mut this = self.project();
        // A channel hides its items from a task with no budget. Only a wait that has begun pays to
        // find out whether this poll has some.
        let had_budget = this.deadline.is_some() && coop::has_budget_remaining();
        if let Poll::Ready(item) = this.input.as_mut().poll_next(cx) {
            *this.deadline = None;
            if item.is_none() {
                this.timer.as_mut().clear();
            }
            return Poll::Ready(item.map(Ok));
        }
        *this.deadline = this.deadline.or_else(|| clock::after(*this.limit));
        if !had_budget {
            ready!(budget::poll_remaining(cx));
        }
        ready!(this.timer.as_mut().poll_until(*this.deadline, cx));
        this.timer.as_mut().clear();
        this.input.close();
        Poll::Ready(Some(Err(DeadlineExceeded)))
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        // The error may come in place of the first item, or after the last.
        let (least, _) = self.input.hint_plus(0);
        let (_, most) = self.input.hint_plus(usize::from(!self.input.has_ended()));
        (least.min(1), most)
    }
}

impl<S: Stream> FusedStream for IdleTimeout<S> {
    fn is_terminated(&self) -> bool {
        self.input.has_ended()
    }
}
