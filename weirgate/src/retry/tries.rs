//! Retries as a loop that the caller writes.

use std::future::{Pending, poll_fn};
use std::pin::{Pin, pin};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use super::attempts::{Pause, Retry};
use super::nesting::Marks;

impl<I: Iterator<Item = Duration>, U: Future> Retry<'_, I, U> {
    /// Counts a first try, and leaves the loop to the caller.
    ///
    /// It is for what [`run`](Self::run) cannot take: a call that borrows `&mut`, or a failure that
    /// is an `Ok`, such as a 503.
    ///
    /// ```
    /// use std::time::Duration;
    /// use weirgate::{Retry, RetryBudget};
    ///
    /// # struct Connection;
    /// # impl Connection { async fn send(&mut self) -> std::io::Result<()> { Ok(()) } }
    /// # #[tokio::main(flavor = "current_thread")] async fn main() -> std::io::Result<()> {
    /// # let mut connection = Connection;
    /// let mut tries = Retry::new([Duration::from_millis(50); 3], &RetryBudget::unlimited()).start();
    /// while let Err(error) = connection.send().await {
    ///     if !tries.again().await {
    ///         return Err(error);
    ///     }
    /// }
    /// # Ok(()) }
    /// ```
    pub fn start(self) -> Tries<I, U> {
        let (retry, marks) = self.into_started();
        let retry = Some(retry);
        Tries { retry, marks }
    }
}

/// The tries of one call, from [`Retry::start`].
#[must_use = "await `again` after each failure"]
pub struct Tries<I, U = Pending<()>> {
    /// `None` once it has given up.
    retry: Option<Retry<'static, I, Pin<Box<U>>>>,
    marks: Marks,
}

impl<I: Iterator<Item = Duration>, U: Future> Tries<I, U> {
    /// Pays for a retry, waits out the next delay, and gives `true`.
    ///
    /// It gives `false`, from then on, as soon as the delays or the budget are used up, or
    /// [`before`](Retry::before) or [`until`](Retry::until) rules out a retry.
    ///
    /// # Cancel safety
    ///
    /// Once it has been polled, the delay and the payment are spent. Another call takes the next.
    pub fn again(&mut self) -> impl Future<Output = bool> {
        self.again_after(None)
    }

    /// As [`again`](Self::again), but waits at least `delay`, up to five minutes.
    ///
    /// It takes a `Duration` or an `Option`, by the rules of
    /// [`delay_from`](crate::Retrying::delay_from).
    pub fn again_after(
        &mut self,
        delay: impl Into<Option<Duration>>,
    ) -> impl Future<Output = bool> {
        let (asked, mut pause) = (delay.into(), None);
        poll_fn(move |cx| {
            match ready!(self.poll_next_try(asked, &mut pause, cx)) {
                Ok(marks) => self.marks = marks,
                Err(()) => self.retry = None,
            }
            Poll::Ready(self.retry.is_some())
        })
    }

    /// Runs `future` as the current try, so that a retry or hedge in it on the same budget does not
    /// earn a second time. The loop cannot otherwise tell what its body calls.
    pub fn nest<F: Future>(&self, future: F) -> impl Future<Output = F::Output> + use<F, I, U> {
        let marks = self.marks.clone();
        async move {
            let mut future = pin!(future);
            poll_fn(|cx| marks.enter(|| future.as_mut().poll(cx))).await
        }
    }

    fn poll_next_try(
        &mut self,
        asked: Option<Duration>,
        pause: &mut Option<Pause<()>>,
        cx: &mut Context<'_>,
    ) -> Poll<Result<Marks, ()>> {
        let mut retry = Pin::new(self.retry.as_mut().ok_or(())?);
        if pause.is_none() {
            *pause = Some(retry.as_mut().pause((), asked, cx)?);
        }
        retry.poll_next_try(pause, cx)
    }
}

opaque_debug!(Tries<I, U>);
