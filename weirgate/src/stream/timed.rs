//! What the operators that deal in time share: an input with one timer beside it.
//!
//! 1. The timer is set no later than the deadline being waited for. It may be set earlier, so a
//!    deadline that moves back with each item costs a new timer only when the old one fires.
//! 2. An operator that waits with no deadline has no timer.
//! 3. The input is dropped as soon as it ends.

use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use futures_core::Stream;
use pin_project_lite::pin_project;
use tokio::time::Instant;

use crate::clock::Alarm;

pin_project! {
    #[derive(Debug)]
    pub(super) struct Timed<S> {
        #[pin]
        input: Option<S>,
        // Boxed, so that an operator is `Unpin` if its input is.
        alarm: Option<Pin<Box<Alarm>>>,
        set_for: Option<Instant>,
    }
}

impl<S> Timed<S> {
    pub(super) fn new(input: S) -> Self {
        Self {
            input: Some(input),
            alarm: None,
            set_for: None,
        }
    }

    /// The input, until it has ended.
    pub(super) fn input(&self) -> Option<&S> {
        self.input.as_ref()
    }

    /// Drops the input and the timer.
    pub(super) fn close(self: Pin<&mut Self>) {
        let mut this = self.project();
        (*this.alarm, *this.set_for) = (None, None);
        this.input.set(None);
    }

    #[inline]
    pub(super) fn poll_item(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<S::Item>>
    where
        S: Stream,
    {
        let Some(input) = self.as_mut().project().input.as_pin_mut() else {
            return Poll::Ready(None);
        };
        let item = ready!(input.poll_next(cx));
        if item.is_none() {
            self.close();
        }
        Poll::Ready(item)
    }

    /// Ready once `deadline` has passed.
    pub(super) fn poll_until(
        self: Pin<&mut Self>,
        deadline: Option<Instant>,
        cx: &mut Context<'_>,
    ) -> Poll<()> {
        let this = self.project();
        let Some(deadline) = deadline else {
            (*this.alarm, *this.set_for) = (None, None);
            return Poll::Pending;
        };
        let alarm = this.alarm.get_or_insert_with(|| Box::pin(Alarm::default()));
        if this.set_for.is_some_and(|set_for| set_for < deadline) {
            ready!(alarm.as_mut().poll_at(*this.set_for, cx));
        }
        *this.set_for = Some(deadline);
        alarm.as_mut().poll_at(Some(deadline), cx)
    }
}

/// Watches a deadline during one poll, in which no timer may get to fire.
///
/// Reading the clock costs many times more than taking a ready item. So while the readings come
/// close together, more and more of them are skipped.
#[derive(Default)]
pub(super) struct Watch {
    close_until: Option<Instant>,
    stride: u8,
    to_skip: u8,
}

impl Watch {
    /// Far below the millisecond to which Tokio rounds its timers.
    const CLOSE: Duration = Duration::from_micros(10);
    const MOST_SKIPPED: u8 = 31;

    #[inline]
    pub(super) fn has_passed(&mut self, deadline: Option<Instant>) -> bool {
        let Some(deadline) = deadline else {
            return false;
        };
        if self.to_skip > 0 {
            self.to_skip -= 1;
            return false;
        }
        let now = Instant::now();
        self.stride = match self.close_until.replace(now + Self::CLOSE) {
            Some(limit) if now < limit => (self.stride * 4 + 1).min(Self::MOST_SKIPPED),
            _ => 0,
        };
        self.to_skip = self.stride;
        deadline <= now
    }
}
