//! Items paired with the state that another stream gave last.

use std::mem;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use futures_core::{FusedStream, Stream};
use pin_project_lite::pin_project;

use super::common::fused::Fused;
use super::common::read_budget::ReadBudget;
use crate::budget::Steps;

pin_project! {
    /// The stream of [`with_latest_from`](crate::FlowExt::with_latest_from).
    #[derive(Debug)]
    #[must_use = "streams do nothing unless polled"]
    pub struct WithLatestFrom<S, O, T, U> {
        #[pin]
        input: Fused<S>,
        // Not a `PollOnWake`: with several senders, a send can return before the wake that covers it.
        #[pin]
        other: Fused<O>,
        // `other` is read again before an item is paired. Another thread may have changed the state,
        // and then sent the item.
        held: Option<T>,
        latest: Option<U>,
        has_just_paired: bool,
        read_budget: ReadBudget,
        steps: Steps,
    }
}

impl<S, O, T, U> WithLatestFrom<S, O, T, U> {
    pub(crate) fn new(input: S, other: O) -> Self {
        Self {
            input: Fused::new(input),
            other: Fused::new(other),
            held: None,
            latest: None,
            has_just_paired: false,
            read_budget: ReadBudget::default(),
            steps: Steps::default(),
        }
    }
}

impl<S: Stream<Item = T>, O: Stream<Item = U>, T, U: Clone> Stream for WithLatestFrom<S, O, T, U> {
    type Item = (T, U);

    #[inline]
    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let mut this = self.project();
        // `other` has just been read, so a run of ready items needs only one look at it for each.
        if mem::take(this.has_just_paired)
            && let Poll::Ready(item) = this.input.as_mut().poll_next(cx)
        {
            *this.held = item;
        }
        loop {
            let update = |value| *this.latest = Some(value);
            ready!(
                this.read_budget
                    .poll_backlog(this.other.as_mut(), cx, update)
            );
            if let Some(item) = this.held.take() {
                if let Some(latest) = this.latest {
                    *this.has_just_paired = true;
                    return Poll::Ready(Some((item, latest.clone())));
                }
                ready!(this.steps.poll_step(cx));
            }
            *this.held = ready!(this.input.as_mut().poll_next(cx));
            if this.held.is_none() {
                this.other.close();
                *this.latest = None;
                return Poll::Ready(None);
            }
        }
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        let (least, most) = self.input.hint_plus(usize::from(self.held.is_some()));
        (if self.latest.is_some() { least } else { 0 }, most)
    }
}

impl<S: Stream<Item = T>, O: Stream<Item = U>, T, U: Clone> FusedStream
    for WithLatestFrom<S, O, T, U>
{
    fn is_terminated(&self) -> bool {
        self.input.has_ended()
    }
}
