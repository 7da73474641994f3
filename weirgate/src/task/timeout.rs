//! A time limit that the work can see.

use std::mem;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use pin_project_lite::pin_project;
use tokio::task::coop;
use tokio::time::Instant;

use crate::clock::{self, Timer};
use crate::context::OwnDeadline;
use crate::error::DeadlineExceeded;
use crate::owner::{Owned, expiring, owned};

/// Runs `future` for at most `duration`, counted from the first poll.
///
/// Unlike Tokio's, this timeout is part of the [`context`](crate::context): for as long as it runs,
/// the work and all that it starts can read the deadline. It also returns only when every task
/// cancelled beneath it has been dropped. An inner timeout can only shorten the deadline, and each
/// reports its own. Work that is ready when the time runs out wins.
///
/// Only work that is started inside `future` sees the deadline: write
/// `async { limiter.submit(..).await }`, not the bare call.
///
/// ```
/// use std::time::Duration;
/// use weirgate::{DeadlineExceeded, context, timeout};
///
/// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
/// let slow = timeout(Duration::from_millis(100), async {
///     assert!(context::deadline().is_some());
///     tokio::time::sleep(Duration::from_secs(1)).await;
/// });
/// assert_eq!(slow.await, Err(DeadlineExceeded));
/// # }
/// ```
///
/// # Errors
///
/// [`DeadlineExceeded`] if the time ran out first.
#[track_caller]
#[inline]
pub fn timeout<F: Future>(duration: Duration, future: F) -> Timeout<F, F::Output> {
    Timeout::new(Some(duration), None, future)
}

/// As [`timeout`], until `deadline`.
///
/// # Errors
///
/// [`DeadlineExceeded`] if the deadline came first.
#[track_caller]
#[inline]
pub fn timeout_at<F: Future>(deadline: impl Into<Instant>, future: F) -> Timeout<F, F::Output> {
    // Tokio's timer would overflow on an instant at the end of the range.
    let can_come = |deadline: &Instant| deadline.checked_add(Duration::from_secs(1)).is_some();
    Timeout::new(None, Some(deadline.into()).filter(can_come), future)
}

pin_project! {
    /// The future of [`timeout`] and [`timeout_at`].
    #[must_use = "futures do nothing unless awaited"]
    pub struct Timeout<F, T> {
        #[pin]
        timed: Owned<Timed<F>, Result<T, DeadlineExceeded>>,
    }
}

pin_project! {
    struct Timed<F> {
        // `None` once the time has run out.
        #[pin]
        future: Option<F>,
        // Becomes the deadline at the first poll.
        duration: Option<Duration>,
        deadline: Option<Instant>,
        #[pin]
        timer: Timer,
        in_context: OwnDeadline,
        has_yielded: bool,
    }
}

impl<F: Future> Timeout<F, F::Output> {
    #[track_caller]
    #[inline]
    fn new(duration: Option<Duration>, deadline: Option<Instant>, future: F) -> Self {
        let timed = owned(Timed {
            future: Some(future),
            duration,
            deadline,
            timer: Timer::default(),
            in_context: OwnDeadline::default(),
            has_yielded: false,
        });
        Self { timed }
    }
}

impl<F: Future> Future for Timed<F> {
    type Output = Result<F::Output, DeadlineExceeded>;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let mut this = self.project();
        let future = this.future.as_mut().as_pin_mut().expect("not ended");
        if let Some(duration) = this.duration.take() {
            *this.deadline = clock::after(duration);
        }
        if let Poll::Ready(output) = this.in_context.enter(*this.deadline, || future.poll(cx)) {
            return Poll::Ready(Ok(output));
        }
        ready!(this.timer.poll_timeout(*this.deadline, cx));
        // A loop over expired timeouts has to yield, but work that spends every budget has to end.
        if !mem::replace(this.has_yielded, true) {
            ready!(coop::poll_proceed(cx)).made_progress();
        }
        expiring(true, || this.future.set(None));
        Poll::Ready(Err(DeadlineExceeded))
    }
}

impl<F, T> Future for Timeout<F, T> {
    type Output = Result<T, DeadlineExceeded>;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        self.project().timed.poll(cx)
    }
}

opaque_debug!(Timeout<F, T>);
