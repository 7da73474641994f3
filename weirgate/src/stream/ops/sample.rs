//! The newest item at each tick of a fixed clock.

use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use futures_core::{FusedStream, Stream};
use pin_project_lite::pin_project;
use tokio::time::Instant;

use super::common::deadline_check::DeadlineCheck;
use super::common::fused::Fused;
use crate::clock::{self, Timer};

pin_project! {
    /// The stream of [`sample`](crate::FlowExt::sample).
    #[derive(Debug)]
    #[must_use = "streams do nothing unless polled"]
    pub struct Sample<S, T> {
        #[pin]
        input: Fused<S>,
        // Boxed, so that the operator is `Unpin` if its input is.
        timer: Pin<Box<Timer>>,
        deadline_check: DeadlineCheck,
        period: Duration,
        first_poll: Option<Instant>,
        // When `held` is given. Ticks with nothing to give need no timer.
        tick: Option<Instant>,
        held: Option<T>,
    }
}

impl<S, T> Sample<S, T> {
    #[track_caller]
    pub(crate) fn new(input: S, period: Duration) -> Self {
        assert!(!period.is_zero(), "`period` must be more than zero");
        Self {
            input: Fused::new(input),
            timer: Box::pin(Timer::default()),
            deadline_check: DeadlineCheck::new(),
            period,
            first_poll: None,
            tick: None,
            held: None,
        }
    }
}

/// The first instant after now that is a whole number of periods from `start`.
fn next_tick(start: Instant, period: Duration) -> Option<Instant> {
    let latest = clock::after(period)?;
    let excess = (latest - start).as_nanos() % period.as_nanos();
    Some(latest - Duration::from_nanos(excess as u64))
}

impl<S: Stream<Item = T>, T> Stream for Sample<S, T> {
    type Item = T;

    #[inline]
    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<T>> {
        let mut this = self.project();
        if this.held.is_none() {
            let start = *this.first_poll.get_or_insert_with(Instant::now);
            let Some(item) = ready!(this.input.as_mut().poll_next(cx)) else {
                return Poll::Ready(None);
            };
            (*this.held, *this.tick) = (Some(item), next_tick(start, *this.period));
        }
        match (this.deadline_check).poll_newest(this.input, *this.tick, this.held, cx) {
            Poll::Ready(true) => {}
            Poll::Ready(false) => *this.held = None,
            Poll::Pending => ready!(this.timer.as_mut().poll_until(*this.tick, cx)),
        }
        this.timer.as_mut().clear();
        Poll::Ready(this.held.take())
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (0, self.input.hint_plus(self.held.is_some().into()).1)
    }
}

impl<S: Stream<Item = T>, T> FusedStream for Sample<S, T> {
    fn is_terminated(&self) -> bool {
        self.input.has_ended()
    }
}
