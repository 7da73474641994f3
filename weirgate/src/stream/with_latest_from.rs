//! Items paired with the state that another stream gave last.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use futures_core::{FusedStream, Stream};
use pin_project_lite::pin_project;

use super::feed::poll_fused;
use super::hint_plus;
use super::quiet::Quiet;
use super::turn::Turn;
use crate::budget::poll_step;

pin_project! {
    /// The stream of [`with_latest_from`](crate::FlowExt::with_latest_from).
    #[derive(Debug)]
    #[must_use = "streams do nothing unless polled"]
    pub struct WithLatestFrom<S, O, U> {
        #[pin]
        input: Option<S>,
        #[pin]
        other: Option<Quiet<O>>,
        latest: Option<U>,
        turn: Turn,
    }
}

impl<S, O, U> WithLatestFrom<S, O, U> {
    pub(super) fn new(input: S, other: O) -> Self {
        Self {
            input: Some(input),
            other: Some(Quiet::new(other)),
            latest: None,
            turn: Turn::default(),
        }
    }
}

impl<S: Stream, O: Stream<Item = U>, U: Clone> Stream for WithLatestFrom<S, O, U> {
    type Item = (S::Item, U);

    #[inline]
    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let mut this = self.project();
        loop {
            let update = |value| *this.latest = Some(value);
            ready!(this.turn.poll_backlog(this.other.as_mut(), cx, update));
            let Some(item) = ready!(poll_fused(this.input.as_mut(), cx)) else {
                this.other.set(None);
                *this.latest = None;
                return Poll::Ready(None);
            };
            if let Some(latest) = this.latest {
                return Poll::Ready(Some((item, latest.clone())));
            }
            ready!(poll_step(cx));
        }
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        let (least, most) = hint_plus(self.input.as_ref(), 0);
        (if self.latest.is_some() { least } else { 0 }, most)
    }
}

impl<S: Stream, O: Stream<Item = U>, U: Clone> FusedStream for WithLatestFrom<S, O, U> {
    fn is_terminated(&self) -> bool {
        self.input.is_none()
    }
}
