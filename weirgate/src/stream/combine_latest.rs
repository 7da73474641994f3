//! The latest items of two streams, each time either gives one.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use futures_core::{FusedStream, Stream};
use pin_project_lite::pin_project;
use tokio::task::coop;

use super::feed::poll_fused;
use super::hint_plus;
use super::quiet::Quiet;
use crate::budget::poll_step;

pin_project! {
    /// The stream of [`combine_latest`](crate::FlowExt::combine_latest).
    #[derive(Debug)]
    #[must_use = "streams do nothing unless polled"]
    pub struct CombineLatest<L, R, T, U> {
        #[pin]
        left: Option<Quiet<L>>,
        #[pin]
        right: Option<Quiet<R>>,
        latest: (Option<T>, Option<U>),
        is_left_next: bool,
    }
}

impl<L, R, T, U> CombineLatest<L, R, T, U> {
    pub(super) fn new(left: L, right: R) -> Self {
        Self {
            left: Some(Quiet::new(left)),
            right: Some(Quiet::new(right)),
            latest: (None, None),
            is_left_next: true,
        }
    }

    /// Whether both inputs have ended, or one has without an item.
    fn is_over(&self) -> bool {
        match (&self.left, &self.right) {
            (Some(_), Some(_)) => false,
            (None, Some(_)) => self.latest.0.is_none(),
            (Some(_), None) => self.latest.1.is_none(),
            (None, None) => true,
        }
    }
}

/// Whether `input` had an item for `latest`.
#[inline]
fn update<S: Stream>(
    input: Pin<&mut Option<S>>,
    latest: &mut Option<S::Item>,
    cx: &mut Context<'_>,
) -> bool {
    let Poll::Ready(Some(item)) = poll_fused(input, cx) else {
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
            let mut this = self.as_mut().project();
            let has_news = (0..2).any(|_| {
                *this.is_left_next ^= true;
                match this.is_left_next {
                    false => update(this.left.as_mut(), &mut this.latest.0, cx),
                    true => update(this.right.as_mut(), &mut this.latest.1, cx),
                }
            });
            if has_news && let (Some(left), Some(right)) = this.latest {
                return Poll::Ready(Some((left.clone(), right.clone())));
            }
            if self.is_over() {
                let mut this = self.project();
                this.left.set(None);
                this.right.set(None);
                *this.latest = (None, None);
                return Poll::Ready(None);
            }
            if !has_news {
                // The input that went first may have left no budget for the other.
                *self.project().is_left_next ^= !coop::has_budget_remaining();
                return Poll::Pending;
            }
            ready!(poll_step(cx));
        }
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        let left = hint_plus(self.left.as_ref(), 0);
        let right = hint_plus(self.right.as_ref(), 0);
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
        self.left.is_none() && self.right.is_none()
    }
}
