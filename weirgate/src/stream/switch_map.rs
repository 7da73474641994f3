//! Flattening in which the newest inner stream wins.

use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use futures_core::{FusedStream, Stream};
use pin_project_lite::pin_project;

use super::feed::poll_fused;
use super::hint_plus;
use super::quiet::Quiet;
use super::turn::Turn;

pin_project! {
    /// The stream of [`switch_map`](crate::FlowExt::switch_map).
    #[must_use = "streams do nothing unless polled"]
    pub struct SwitchMap<S, F, I> {
        #[pin]
        input: Option<Quiet<S>>,
        f: F,
        #[pin]
        inner: Option<I>,
        turn: Turn,
    }
}

impl<S, F, I> SwitchMap<S, F, I> {
    pub(super) fn new(input: S, f: F) -> Self {
        Self {
            input: Some(Quiet::new(input)),
            f,
            inner: None,
            turn: Turn::default(),
        }
    }
}

impl<S: Stream, F: FnMut(S::Item) -> I, I: Stream> Stream for SwitchMap<S, F, I> {
    type Item = I::Item;

    #[inline]
    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<I::Item>> {
        let mut this = self.project();
        ready!(this.turn.poll_backlog(this.input.as_mut(), cx, |item| {
            // The old stream goes first, as it may hold what the new one needs.
            this.inner.set(None);
            this.inner.set(Some((this.f)(item)));
        }));
        match ready!(poll_fused(this.inner, cx)) {
            None if this.input.is_some() => Poll::Pending,
            item => Poll::Ready(item),
        }
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        match self.input {
            Some(_) => (0, None),
            None => hint_plus(self.inner.as_ref(), 0),
        }
    }
}

impl<S: Stream, F: FnMut(S::Item) -> I, I: Stream> FusedStream for SwitchMap<S, F, I> {
    fn is_terminated(&self) -> bool {
        self.input.is_none() && self.inner.is_none()
    }
}

impl<S, F, I> fmt::Debug for SwitchMap<S, F, I> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SwitchMap")
            .field("has_inner", &self.inner.is_some())
            .finish_non_exhaustive()
    }
}
