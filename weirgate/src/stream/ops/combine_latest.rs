//! The latest items of two streams, each time either gives one.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use futures_core::{FusedStream, Stream};
use pin_project_lite::pin_project;
use tokio::task::coop;

use super::common::fused::Fused;
use super::common::poll_on_wake::PollOnWake;
use crate::budget::{self, Steps};

pin_project! {
    /// The stream of [`combine_latest`](crate::FlowExt::combine_latest).
    #[derive(Debug)]
    #[must_use = "streams do nothing unless polled"]
    pub struct CombineLatest<L, R, T, U> {
        #[pin]
        left: Fused<PollOnWake<L>>,
        #[pin]
        right: Fused<PollOnWake<R>>,
        latest: (Option<T>, Option<U>),
        is_left_next: bool,
        steps: Steps,
    }
}

impl<L, R, T, U> CombineLatest<L, R, T, U> {
    pub(crate) fn new(left: L, right: R) -> Self {
        Self {
            left: Fused::new(PollOnWake::new(left)),
            right: Fused::new(PollOnWake::new(right)),
            latest: (None, None),
            is_left_next: true,
            steps: Steps::default(),
        }
    }

    /// Whether both inputs have ended, or one has without an item.
    fn is_over(&self) -> bool {
        match (self.left.has_ended(), self.right.has_ended()) {
            (false, false) => false,
            (true, false) => self.latest.0.is_none(),
            (false, true) => self.latest.1.is_none(),
            (true, true) => true,
        }
    }
}

/// Whether `input` had an item for `latest`.
#[inline]
fn update<S: Stream>(
    input: Pin<&mut Fused<S>>,
    latest: &mut Option<S::Item>,
    cx: &mut Context<'_>,
) -> bool {
    let Poll::Ready(Some(item)) = input.poll_next(cx) else {
        return false;
    };
    *latest = Some(item);
    true
}

impl<L, R, T, U> Stream for CombineLatest<L, R, T, U>
where
    L: Stream<Item = T>,
    R: Stream<Item = U>,
    T: Clone,
    U: Clone,
{
    type Item = (T, U);

    #[inline]
    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<(T, U)>> {
        loop {
            // An input that needs no budget would otherwise starve one that does.
            ready!(budget::poll_remaining(cx));
            let mut this = self.as_mut().project();
            let mut has_item = false;
            for is_left in [*this.is_left_next, !*this.is_left_next] {
                has_item = if is_left {
                    update(this.left.as_mut(), &mut this.latest.0, cx)
                } else {
                    update(this.right.as_mut(), &mut this.latest.1, cx)
                };
                if has_item {
                    *this.is_left_next = !is_left;
                    break;
                }
            }
            if has_item && let (Some(left), Some(right)) = this.latest {
                return Poll::Ready(Some((left.clone(), right.clone())));
            }
            if self.is_over() {
                let mut this = self.project();
                this.left.as_mut().close();
                this.right.as_mut().close();
                *this.latest = (None, None);
                return Poll::Ready(None);
            }
            if !has_item {
                // The input that went first may have left no budget for the other.
                *self.project().is_left_next ^= !coop::has_budget_remaining();
                return Poll::Pending;
            }
            ready!(self.as_mut().project().steps.poll_step(cx));
        }
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        let left = self.left.hint_plus(0);
        let right = self.right.hint_plus(0);
        let least = match self.latest {
            (Some(_), Some(_)) => left.0.saturating_add(right.0),
            _ => 0,
        };
        let most = left.1.zip(right.1).and_then(|(l, r)| l.checked_add(r));
        (least, most)
    }
}

impl<L, R, T, U> FusedStream for CombineLatest<L, R, T, U>
where
    Self: Stream,
{
    fn is_terminated(&self) -> bool {
        self.left.has_ended() && self.right.has_ended()
    }
}
