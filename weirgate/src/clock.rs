//! Points in time, where `None` means never.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::task::{Context, Poll};
use std::time::Duration;

use pin_project_lite::pin_project;
use tokio::time::{Instant, Sleep, sleep_until};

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
    let mut alarm = pin!(Alarm::default());
    poll_fn(|cx| match future.as_mut().poll(cx) {
        Poll::Ready(output) => Poll::Ready(Some(output)),
        Poll::Pending if has_passed(deadline) => Poll::Ready(None),
        Poll::Pending => alarm.as_mut().poll_at(deadline, cx).map(|()| None),
    })
    .await
}

pin_project! {
    /// A timer that touches the runtime only when it has to wait.
    #[derive(Debug, Default)]
    pub(crate) struct Alarm {
        #[pin]
        sleep: Option<Sleep>,
    }
}

impl Alarm {
    /// Ready once `deadline` has passed. The deadline may differ from poll to poll.
    #[inline]
    pub(crate) fn poll_at(
        self: Pin<&mut Self>,
        deadline: Option<Instant>,
        cx: &mut Context<'_>,
    ) -> Poll<()> {
        match deadline {
            Some(deadline) => self.poll_due(deadline, cx),
            None => Poll::Pending,
        }
    }

    fn poll_due(self: Pin<&mut Self>, deadline: Instant, cx: &mut Context<'_>) -> Poll<()> {
        let mut sleep = self.project().sleep;
        if sleep.as_ref().as_pin_ref().map(|sleep| sleep.deadline()) != Some(deadline) {
            sleep.set(Some(sleep_until(deadline)));
        }
        let sleep = sleep.as_pin_mut().expect("set above");
        // Work that always spends the task's whole budget must not keep its own timer from firing.
        pin!(tokio::task::coop::unconstrained(sleep)).poll(cx)
    }
}
