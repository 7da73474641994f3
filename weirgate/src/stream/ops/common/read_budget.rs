//! Reading one input ahead of another, without starving the other.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use futures_core::Stream;
use tokio::task::coop;

use super::fused::Fused;
use crate::budget::Steps;

/// Bounds how long the input that goes first is read before the other one is polled.
///
/// 1. The first input is read until it has nothing ready. `Pending` with Tokio's budget spent does
///    not show that, so reading goes on at the next poll.
/// 2. At either bound, the other input gets a poll with a fresh Tokio budget.
#[derive(Debug, Default)]
pub(crate) struct ReadBudget {
    items: u16,
    /// Polls since the last item in which Tokio's budget ran out.
    exhausted_polls: u16,
    steps: Steps,
}

impl ReadBudget {
    /// A backlog cannot be told from an endless input, so this is generous.
    const MAX_ITEMS: u16 = 1024;
    const MAX_EXHAUSTED_POLLS: u16 = 8;

    /// Calls `read` for as long as it asks to go on. Ready when the other input may be polled.
    #[inline]
    pub(crate) fn poll(
        &mut self,
        cx: &mut Context<'_>,
        mut read: impl FnMut(&mut Context<'_>) -> Poll<bool>,
    ) -> Poll<()> {
        if self.items == Self::MAX_ITEMS || self.exhausted_polls == Self::MAX_EXHAUSTED_POLLS {
            // The input has more, and holds no waker.
            cx.waker().wake_by_ref();
            (self.items, self.exhausted_polls) = (0, 0);
            return Poll::Ready(());
        }
        while self.items < Self::MAX_ITEMS {
            match read(cx) {
                Poll::Ready(true) => (self.items, self.exhausted_polls) = (self.items + 1, 0),
                Poll::Pending if !coop::has_budget_remaining() => {
                    self.exhausted_polls += 1;
                    break;
                }
                Poll::Ready(false) | Poll::Pending => {
                    (self.items, self.exhausted_polls) = (0, 0);
                    return Poll::Ready(());
                }
            }
            ready!(self.steps.poll_step(cx));
        }
        cx.waker().wake_by_ref();
        Poll::Pending
    }

    /// Hands each item that `input` has ready to `take`.
    #[inline]
    pub(crate) fn poll_backlog<S: Stream>(
        &mut self,
        mut input: Pin<&mut Fused<S>>,
        cx: &mut Context<'_>,
        mut take: impl FnMut(S::Item),
    ) -> Poll<()> {
        self.poll(cx, |cx| {
            let Some(item) = ready!(input.as_mut().poll_next(cx)) else {
                return Poll::Ready(false);
            };
            take(item);
            Poll::Ready(true)
        })
    }
}
