//! The first item of each window of time, the last, or both.

use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use futures_core::{FusedStream, Stream};
use pin_project_lite::pin_project;
use tokio::time::Instant;

use super::hint_plus;
use super::timed::{Timed, Watch};
use crate::{budget, clock};

/// Which items of a window are given.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Edge {
    Leading,
    Trailing,
    Both,
}

pin_project! {
    /// The stream of [`throttle_leading`](super::FlowExt::throttle_leading),
    /// [`throttle_trailing`](super::FlowExt::throttle_trailing) and
    /// [`throttle_both`](super::FlowExt::throttle_both).
    #[derive(Debug)]
    #[must_use = "streams do nothing unless polled"]
    pub struct Throttle<S, T> {
        #[pin]
        timed: Timed<S>,
        edge: Edge,
        period: Duration,
        // A window that holds no item needs no timer: the next item finds out whether it is over.
        is_open: bool,
        closes: Option<Instant>,
        held: Option<T>,
    }
}

impl<S, T> Throttle<S, T> {
    pub(super) fn new(input: S, edge: Edge, period: Duration) -> Self {
        Self {
            timed: Timed::new(input),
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

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<T>> {
        let mut this = self.as_mut().project();
        let mut watch = Watch::default();
        loop {
            if this.held.is_some() && watch.has_passed(*this.closes) {
                return Poll::Ready(self.release());
            }
            let item = match this.timed.as_mut().poll_item(cx) {
                Poll::Ready(Some(item)) => item,
                Poll::Ready(None) if this.held.is_none() => return Poll::Ready(None),
                _ => break,
            };
            if this.held.is_none() && (!*this.is_open || watch.has_passed(*this.closes)) {
                (*this.is_open, *this.closes) = (true, clock::after(*this.period));
                if *this.edge != Edge::Trailing {
                    return Poll::Ready(Some(item));
                }
            }
            if *this.edge != Edge::Leading {
                *this.held = Some(item);
            }
            ready!(budget::poll_step(cx));
        }
        let due = this.closes.filter(|_| this.held.is_some());
        ready!(this.timed.poll_until(due, cx));
        Poll::Ready(self.release())
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        let (least, most) = hint_plus(self.timed.input(), self.held.is_some().into());
        let may_drop_all = self.edge == Edge::Leading && self.is_open;
        (if may_drop_all { 0 } else { least.min(1) }, most)
    }
}

impl<S: Stream<Item = T>, T> FusedStream for Throttle<S, T> {
    fn is_terminated(&self) -> bool {
        self.timed.input().is_none() && self.held.is_none()
    }
}
