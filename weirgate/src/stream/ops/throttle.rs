//! The first item of each window of time, the last, or both.

use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use futures_core::{FusedStream, Stream};
use pin_project_lite::pin_project;
use tokio::time::Instant;

use super::common::deadline_check::DeadlineCheck;
use super::common::fused::Fused;
use crate::clock::{self, Timer};

/// Which items of a window are given.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Edge {
    Leading,
    Trailing,
    Both,
}

pin_project! {
    /// The stream of [`throttle_leading`](crate::FlowExt::throttle_leading),
    /// [`throttle_trailing`](crate::FlowExt::throttle_trailing) and
    /// [`throttle_both`](crate::FlowExt::throttle_both).
    #[derive(Debug)]
    #[must_use = "streams do nothing unless polled"]
    pub struct Throttle<S, T> {
        #[pin]
        input: Fused<S>,
        // Boxed, so that the operator is `Unpin` if its input is.
        timer: Pin<Box<Timer>>,
        deadline_check: DeadlineCheck,
        edge: Edge,
        period: Duration,
        // A window that holds no item needs no timer: the next item finds out whether it is over.
        is_open: bool,
        closes: Option<Instant>,
        held: Option<T>,
    }
}

impl<S, T> Throttle<S, T> {
    pub(crate) fn new(input: S, edge: Edge, period: Duration) -> Self {
        Self {
            input: Fused::new(input),
            timer: Box::pin(Timer::default()),
            deadline_check: DeadlineCheck::new(),
            edge,
            period,
            is_open: false,
            closes: None,
            held: None,
        }
    }

    /// Ends the window, and gives its last item.
    fn release(self: Pin<&mut Self>) -> Option<T> {
        let this = self.project();
        *this.is_open = *this.edge == Edge::Both;
        if *this.is_open {
            *this.closes = clock::after(*this.period);
        }
        this.held.take()
    }
}

impl<S: Stream<Item = T>, T> Stream for Throttle<S, T> {
    type Item = T;

    #[inline]
    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<T>> {
        let mut this = self.as_mut().project();
        while this.held.is_none() {
            let polled = this.input.as_mut().poll_next(cx);
            let Poll::Ready(Some(item)) = polled else {
                this.timer.as_mut().clear();
                return polled;
            };
            if !*this.is_open || this.deadline_check.has_passed(*this.closes) {
                (*this.is_open, *this.closes) = (true, clock::after(*this.period));
                if *this.edge != Edge::Trailing {
                    return Poll::Ready(Some(item));
                }
            }
            if *this.edge == Edge::Leading {
                ready!(this.input.as_mut().poll_count_item(cx));
                ready!(
                    this.deadline_check
                        .poll_run(this.input.as_mut(), 1, cx, |_| true)
                );
            } else {
                *this.held = Some(item);
            }
        }
        let check = this.deadline_check;
        if check.poll_newest(this.input, *this.closes, this.held, cx) != Poll::Ready(true) {
            ready!(this.timer.as_mut().poll_until(*this.closes, cx));
        }
        Poll::Ready(self.release())
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        let (least, most) = self.input.hint_plus(self.held.is_some().into());
        let may_drop_all = self.edge == Edge::Leading && self.is_open;
        (if may_drop_all { 0 } else { least.min(1) }, most)
    }
}

impl<S: Stream<Item = T>, T> FusedStream for Throttle<S, T> {
    fn is_terminated(&self) -> bool {
        self.input.has_ended() && self.held.is_none()
    }
}
