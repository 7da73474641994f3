//! Flattening in which the newest inner stream wins.

use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use futures_core::{FusedStream, Stream};
use pin_project_lite::pin_project;

use super::common::fused::Fused;
use super::common::poll_on_wake::PollOnWake;
use super::common::read_budget::ReadBudget;

pin_project! {
    /// The stream of [`switch_map`](crate::FlowExt::switch_map).
    #[must_use = "streams do nothing unless polled"]
    pub struct SwitchMap<S, F, I> {
        #[pin]
        input: Fused<PollOnWake<S>>,
        f: F,
        #[pin]
        inner: Fused<I>,
        read_budget: ReadBudget,
    }
}

impl<S, F, I> SwitchMap<S, F, I> {
    pub(crate) fn new(input: S, f: F) -> Self {
        Self {
            input: Fused::new(PollOnWake::new(input)),
            f,
            inner: Fused::ended(),
            read_budget: ReadBudget::default(),
        }
    }

    pub(super) fn has_ended(&self) -> bool {
        self.input.has_ended() && self.inner.has_ended()
    }
}

impl<S: Stream, F, I: Stream> SwitchMap<S, F, I> {
    /// Polls for the next item. `open` makes an inner stream with `f`.
    #[inline]
    pub(super) fn poll_with(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        open: impl Fn(&mut F, S::Item) -> I,
    ) -> Poll<Option<I::Item>> {
        let mut this = self.project();
        ready!(
            this.read_budget
                .poll_backlog(this.input.as_mut(), cx, |item| {
                    // The old stream goes first, as it may hold what the new one needs.
                    this.inner.as_mut().close();
                    this.inner.set(Fused::new(open(this.f, item)));
                })
        );
        match ready!(this.inner.poll_next(cx)) {
            None if !this.input.has_ended() => Poll::Pending,
            item => Poll::Ready(item),
        }
    }
}

impl<S: Stream, F: FnMut(S::Item) -> I, I: Stream> Stream for SwitchMap<S, F, I> {
    type Item = I::Item;

    #[inline]
    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<I::Item>> {
        self.poll_with(cx, |f, item| f(item))
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        if self.input.has_ended() {
            self.inner.hint_plus(0)
        } else {
            (0, None)
        }
    }
}

impl<S: Stream, F: FnMut(S::Item) -> I, I: Stream> FusedStream for SwitchMap<S, F, I> {
    fn is_terminated(&self) -> bool {
        self.has_ended()
    }
}

impl<S, F, I> fmt::Debug for SwitchMap<S, F, I> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SwitchMap")
            .field("has_inner", &!self.inner.has_ended())
            .finish_non_exhaustive()
    }
}
