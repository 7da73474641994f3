//! Fails a stream whose input keeps it waiting.

use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use futures_core::{FusedStream, Stream};
use pin_project_lite::pin_project;
use tokio::task::coop;
use tokio::time::Instant;

use super::hint_plus;
use super::timed::Timed;
use crate::{DeadlineExceeded, clock};

pin_project! {
    /// The stream of [`idle_timeout`](super::FlowExt::idle_timeout).
    #[derive(Debug)]
    #[must_use = "streams do nothing unless polled"]
    pub struct IdleTimeout<S> {
        #[pin]
        timed: Timed<S>,
        limit: Duration,
        // Set when the input first has no item ready.
        deadline: Option<Instant>,
    }
}

impl<S> IdleTimeout<S> {
    pub(super) fn new(input: S, limit: Duration) -> Self {
        Self {
            timed: Timed::new(input),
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
        let is_starved = this.deadline.is_some() && !coop::has_budget_remaining();
        if let Poll::Ready(item) = this.timed.as_mut().poll_item(cx) {
            *this.deadline = None;
            return Poll::Ready(item.map(Ok));
        }
        if is_starved {
            // A channel hides its items from a task with no budget. Yield, and ask it again.
            drop(ready!(coop::poll_proceed(cx)));
        }
        *this.deadline = this.deadline.or_else(|| clock::after(*this.limit));
        ready!(this.timed.as_mut().poll_until(*this.deadline, cx));
        this.timed.close();
        Poll::Ready(Some(Err(DeadlineExceeded)))
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        let input = self.timed.input();
        // The error may come in place of the first item, or after the last.
        let (least, _) = hint_plus(input, 0);
        let (_, most) = hint_plus(input, input.is_some().into());
        (least.min(1), most)
    }
}

impl<S: Stream> FusedStream for IdleTimeout<S> {
    fn is_terminated(&self) -> bool {
        self.timed.input().is_none()
    }
}
