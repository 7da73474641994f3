//! Reading one input ahead of another, without starving the other.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use futures_core::Stream;
use tokio::task::coop;

use super::feed::Feed;
use crate::budget::Steps;

/// The turn of the input that is read first. It lasts until that input has nothing ready.
///
/// 1. `Pending` from an input that met an empty Tokio budget says nothing, so the turn goes on.
/// 2. A turn that reaches its longest is cut, and the other input gets a poll with a fresh budget.
#[derive(Debug, Default)]
pub(crate) struct Turn {
    items: u16,
    /// Polls since the last item that ran out of budget.
    stalls: u16,
    steps: Steps,
}

impl Turn {
    /// A backlog cannot be told from an endless input, so this is generous.
    const MOST_ITEMS: u16 = 1024;
    const MOST_STALLS: u16 = 8;

    /// Calls `read` for as long as it asks to go on. Ready when it is the other input's turn.
    #[inline]
    pub(crate) fn poll(
        &mut self,
        cx: &mut Context<'_>,
        mut read: impl FnMut(&mut Context<'_>) -> Poll<bool>,
    ) -> Poll<()> {
        if self.items == Self::MOST_ITEMS || self.stalls == Self::MOST_STALLS {
            // The input has more, and holds no waker.
            cx.waker().wake_by_ref();
            (self.items, self.stalls) = (0, 0);
            return Poll::Ready(());
        }
        while self.items < Self::MOST_ITEMS {
            match read(cx) {
                Poll::Ready(true) => (self.items, self.stalls) = (self.items + 1, 0),
                Poll::Pending if !coop::has_budget_remaining() => {
                    self.stalls += 1;
                    break;
                }
                Poll::Ready(false) | Poll::Pending => {
                    (self.items, self.stalls) = (0, 0);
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
        mut input: Pin<&mut Feed<S>>,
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
