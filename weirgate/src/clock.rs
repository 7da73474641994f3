//! Points in time, where `None` means never.

use std::future::poll_fn;
use std::mem;
use std::pin::{Pin, pin};
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use pin_project_lite::pin_project;
use tokio::task::coop;
use tokio::time::{Instant, Sleep, sleep_until};

use crate::watch::probe;

/// Tokio's timer rounds deadlines up, which overflows close to the end of `Instant`'s range.
const FOREVER: Duration = Duration::from_secs(1_000 * 365 * 86_400);

/// The instant `delay` from now.
pub(crate) fn after(delay: Duration) -> Option<Instant> {
    (delay < FOREVER).then(|| Instant::now() + delay)
}

pub(crate) fn earliest(a: Option<Instant>, b: Option<Instant>) -> Option<Instant> {
    match (a, b) {
        (Some(a), Some(b)) => Some(a.min(b)),
        _ => a.or(b),
    }
}

pub(crate) fn has_passed(deadline: Option<Instant>) -> bool {
    deadline.is_some_and(|deadline| deadline <= Instant::now())
}

/// Runs `future` until `deadline`. A future that is ready wins.
pub(crate) async fn until<F: Future>(deadline: Option<Instant>, future: F) -> Option<F::Output> {
    let mut future = pin!(future);
    let mut timer = pin!(Timer::default());
    poll_fn(|cx| match future.as_mut().poll(cx) {
        Poll::Ready(output) => Poll::Ready(Some(output)),
        Poll::Pending if has_passed(deadline) => Poll::Ready(None),
        Poll::Pending => timer.as_mut().poll_until(deadline, cx).map(|()| None),
    })
    .await
}

pin_project! {
    /// A timer that touches the runtime only when it has to wait.
    ///
    /// It is set no later than the deadline, and may be set earlier. So a deadline that is put off
    /// again and again costs a new `Sleep` only when the old one fires.
    #[derive(Debug, Default)]
    pub(crate) struct Timer {
        #[pin]
        sleep: Option<Sleep>,
        // Whom `sleep` wakes, from its second poll on. Comparing costs far less than a poll.
        waker: Option<Waker>,
        was_polled: bool,
    }
}

impl Timer {
    /// Ready once `deadline` has passed. The deadline may differ from poll to poll.
    #[inline]
    pub(crate) fn poll_until(
        self: Pin<&mut Self>,
        deadline: Option<Instant>,
        cx: &mut Context<'_>,
    ) -> Poll<()> {
        let Some(deadline) = deadline else {
            self.clear();
            return Poll::Pending;
        };
        self.poll_sleep(deadline, cx)
    }

    /// As `poll_until`, for a timer that only ends a wait, and so does not make work go on.
    #[inline]
    pub(crate) fn poll_timeout(
        self: Pin<&mut Self>,
        deadline: Option<Instant>,
        cx: &mut Context<'_>,
    ) -> Poll<()> {
        probe::with_timeout(deadline, cx, |cx| self.poll_until(deadline, cx))
    }

    /// Cancels the wake-up, if one is set.
    #[inline]
    pub(crate) fn clear(mut self: Pin<&mut Self>) {
        if self.sleep.is_some() {
            self.set(Self::default());
        }
    }

    fn poll_sleep(self: Pin<&mut Self>, deadline: Instant, cx: &mut Context<'_>) -> Poll<()> {
        let this = self.project();
        let mut slot = this.sleep;
        loop {
            if let Some(sleep) = slot.as_mut().as_pin_mut()
                && sleep.deadline() <= deadline
            {
                if !sleep.is_elapsed()
                    && this
                        .waker
                        .as_ref()
                        .is_some_and(|it| it.will_wake(cx.waker()))
                {
                    return Poll::Pending;
                }
                let is_early = sleep.deadline() < deadline;
                // Work that always spends the task's whole budget must not hold off its own timer.
                if pin!(coop::unconstrained(sleep)).poll(cx).is_pending() {
                    *this.waker = mem::replace(this.was_polled, true).then(|| cx.waker().clone());
                    return Poll::Pending;
                }
                if !is_early {
                    return Poll::Ready(());
                }
            }
            slot.set(Some(sleep_until(deadline)));
            (*this.waker, *this.was_polled) = (None, false);
        }
    }
}
