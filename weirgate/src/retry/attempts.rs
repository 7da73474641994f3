//! One call, tried again after each of a list of delays.

use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use pin_project_lite::pin_project;
use tokio::time::Instant;

use super::RetryBudget;
use crate::budget::poll_step;
use crate::clock::{self, Alarm};
use crate::context;

/// Tries a call again after each of its delays, as far as a [`RetryBudget`] allows.
///
/// The delays are any iterator of `Duration`s, such as an array or one of `backon`'s backoffs. Give
/// them jitter, so that callers that fail together do not come back together.
///
/// ```
/// use std::io::{Error, ErrorKind};
/// use std::time::Duration;
/// use weirgate::{Retry, RetryBudget};
///
/// # async fn call() -> Result<u32, Error> { Ok(42) }
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), Error> {
/// let budget = RetryBudget::new(0.1, 10);
/// let answer = Retry::new([50, 200].map(Duration::from_millis), &budget)
///     .run(|| call())
///     .when(|error| error.kind() == ErrorKind::TimedOut)
///     .await?;
/// assert_eq!(answer, 42);
/// # Ok(()) }
/// ```
#[derive(Debug, Clone)]
#[must_use = "call `run` with the work to try"]
pub struct Retry<'a, I> {
    delays: I,
    budget: &'a RetryBudget,
}

impl<'a, I: Iterator<Item = Duration>> Retry<'a, I> {
    /// At most one retry for each of `delays`.
    pub fn new(delays: impl IntoIterator<IntoIter = I>, budget: &'a RetryBudget) -> Self {
        let delays = delays.into_iter();
        Self { delays, budget }
    }

    /// Awaits `call` until it succeeds or may not be tried again, and gives its last result.
    ///
    /// It gives up at once, without sleeping, when the delays or the budget are used up, when the
    /// next delay would reach the [context's deadline](context::deadline), and when the work has
    /// been [asked to wind up](context::is_cancelled).
    pub fn run<F, Fut, T, E>(self, call: F) -> Retrying<'a, I, F, Fut, fn(&E) -> bool>
    where
        F: FnMut() -> Fut,
        Fut: Future<Output = Result<T, E>>,
    {
        Retrying::new(self, call, |_| true)
    }
}

pin_project! {
    /// The future of [`Retry::run`].
    #[must_use = "futures do nothing unless awaited"]
    pub struct Retrying<'a, I, F, Fut, P> {
        retry: Retry<'a, I>,
        call: F,
        is_transient: P,
        #[pin]
        attempt: Option<Fut>,
        // When the next try is due. `None` before the first.
        due: Option<Instant>,
        #[pin]
        alarm: Alarm,
    }
}

impl<'a, I, F, Fut, P> Retrying<'a, I, F, Fut, P> {
    fn new(retry: Retry<'a, I>, call: F, is_transient: P) -> Self {
        Self {
            retry,
            call,
            is_transient,
            attempt: None,
            due: None,
            alarm: Alarm::default(),
        }
    }

    /// Retries only the errors for which `is_transient` is true. The default is all of them.
    pub fn when<Q, T, E>(self, is_transient: Q) -> Retrying<'a, I, F, Fut, Q>
    where
        Fut: Future<Output = Result<T, E>>,
        Q: FnMut(&E) -> bool,
    {
        Retrying::new(self.retry, self.call, is_transient)
    }
}

impl<I: Iterator<Item = Duration>> Retry<'_, I> {
    /// Pays for the next try, and says when it is due.
    fn book(&mut self) -> Option<Instant> {
        let due = clock::after(self.delays.next()?)?;
        let is_in_time = context::deadline().is_none_or(|deadline| due < deadline);
        (is_in_time && !context::is_cancelled() && self.budget.try_spend()).then_some(due)
    }
}

impl<I, F, Fut, P, T, E> Future for Retrying<'_, I, F, Fut, P>
where
    I: Iterator<Item = Duration>,
    F: FnMut() -> Fut,
    Fut: Future<Output = Result<T, E>>,
    P: FnMut(&E) -> bool,
{
    type Output = Result<T, E>;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let mut this = self.project();
        loop {
            if this.attempt.is_none() {
                if this.due.is_none() {
                    this.retry.budget.count_first_try();
                } else {
                    ready!(this.alarm.as_mut().poll_at(*this.due, cx));
                    ready!(poll_step(cx));
                }
                this.attempt.set(Some((this.call)()));
            }
            let result = ready!(
                this.attempt
                    .as_mut()
                    .as_pin_mut()
                    .expect("set above")
                    .poll(cx)
            );
            this.attempt.set(None);
            let is_transient = result.as_ref().is_err_and(&mut *this.is_transient);
            match is_transient.then(|| this.retry.book()).flatten() {
                Some(due) => *this.due = Some(due),
                None => return Poll::Ready(result),
            }
        }
    }
}

impl<I, F, Fut, P> fmt::Debug for Retrying<'_, I, F, Fut, P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Retrying").finish_non_exhaustive()
    }
}
