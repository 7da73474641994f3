//! The timer of an operator that waits for a deadline while items keep coming.
//!
//! 1. The timer is set no later than the deadline being waited for. It may be set earlier, so a
//!    deadline that moves back with each item costs a new timer only when the old one fires.
//! 2. An operator that waits with no deadline has no timer.
//! 3. While the timer has not fired, `waker` is the one that it will wake.

use std::pin::{Pin, pin};
use std::task::{Context, Poll, Waker, ready};

use tokio::task::coop;
use tokio::time::{Instant, Sleep, sleep_until};

#[derive(Debug, Default)]
pub(crate) struct Timer {
    /// Boxed, so that an operator is `Unpin` if its input is.
    sleep: Option<Pin<Box<Sleep>>>,
    waker: Option<Waker>,
}

impl Timer {
    #[inline]
    pub(crate) fn clear(&mut self) {
        if self.sleep.is_some() {
            *self = Self::default();
        }
    }

    /// Ready once `deadline` has passed.
    #[inline]
    pub(crate) fn poll_until(
        &mut self,
        deadline: Option<Instant>,
        cx: &mut Context<'_>,
    ) -> Poll<()> {
        match deadline {
            Some(deadline) if self.will_wake_by(deadline, cx.waker()) => Poll::Pending,
            Some(deadline) => self.poll_sleep(deadline, cx),
            None => {
                self.clear();
                Poll::Pending
            }
        }
    }

    /// Polling a `Sleep` again would clone the waker and swap it in, for nothing.
    #[inline]
    fn will_wake_by(&self, deadline: Instant, task: &Waker) -> bool {
        let (Some(sleep), Some(waker)) = (&self.sleep, &self.waker) else {
            return false;
        };
        waker.will_wake(task) && sleep.deadline() <= deadline && !sleep.is_elapsed()
    }

    fn poll_sleep(&mut self, deadline: Instant, cx: &mut Context<'_>) -> Poll<()> {
        let sleep = self
            .sleep
            .get_or_insert_with(|| Box::pin(sleep_until(deadline)));
        self.waker
            .get_or_insert_with(|| cx.waker().clone())
            .clone_from(cx.waker());
        // An input that always spends the task's whole budget must not keep the timer from firing.
        let mut poll = |sleep: Pin<&mut Sleep>| pin!(coop::unconstrained(sleep)).poll(cx);
        if sleep.deadline() < deadline {
            ready!(poll(sleep.as_mut()));
        }
        if sleep.deadline() != deadline {
            sleep.set(sleep_until(deadline));
        }
        poll(sleep.as_mut())
    }
}
