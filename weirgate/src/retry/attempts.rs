//! One call, tried again after each of a list of delays.

use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use pin_project_lite::pin_project;
use tokio::time::Instant;

use super::RetryBudget;
use crate::budget::poll_step;
use crate::{clock, context};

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
    /// # Errors
    ///
    /// The last try's error, as soon as the delays or the budget are used up, the next delay would
    /// reach the [context's deadline](context::deadline), or the work is
    /// [asked to wind up](context::cancelled). That can end a delay, so the error is kept through it.
    ///
    /// # Cancel safety
    ///
    /// Dropping the call drops the try that is running. A retry that was paid for is not refunded.
    pub fn run<F, Fut, T, E>(self, call: F) -> Retrying<'a, I, F, Fut, AnyError<E>, T, E>
    where
        F: FnMut() -> Fut,
        Fut: Future<Output = Result<T, E>>,
    {
        Retrying::new(self, call, |_| true)
    }
}

/// The filter of a retry that was given none.
type AnyError<E> = fn(&E) -> bool;

pin_project! {
    /// The future of [`Retry::run`].
    #[must_use = "futures do nothing unless awaited"]
    pub struct Retrying<'a, I, F, Fut, P, T, E> {
        retry: Retry<'a, I>,
        call: F,
        is_transient: P,
        #[pin]
        attempt: Option<Fut>,
        pause: Option<Pause<E>>,
        // So that `Future` needs no bounds, which the compiler cannot prove in a check for `Send`.
        run: fn(Pin<&mut Retrying<'a, I, F, Fut, P, T, E>>, &mut Context<'_>) -> Poll<Result<T, E>>,
    }
}

/// The time between a failure and the next try.
struct Pause<E> {
    error: E,
    /// `Some` if the work is asked to wind up first. Boxed, so that first tries stay small.
    end: Pin<Box<dyn Future<Output = Option<()>> + Send + Sync>>,
}

impl<'a, I, F, Fut, P, T, E> Retrying<'a, I, F, Fut, P, T, E>
where
    I: Iterator<Item = Duration>,
    F: FnMut() -> Fut,
    Fut: Future<Output = Result<T, E>>,
    P: FnMut(&E) -> bool,
{
    fn new(retry: Retry<'a, I>, call: F, is_transient: P) -> Self {
        Self {
            retry,
            call,
            is_transient,
            attempt: None,
            pause: None,
            run: Self::poll_tries,
        }
    }

    /// Retries only the errors for which `is_transient` is true. The default is all of them.
    pub fn when<Q>(self, is_transient: Q) -> Retrying<'a, I, F, Fut, Q, T, E>
    where
        Q: FnMut(&E) -> bool,
    {
        Retrying::new(self.retry, self.call, is_transient)
    }

    #[inline]
    fn poll_tries(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<T, E>> {
        let mut this = self.project();
        loop {
            if this.attempt.is_none() {
                if let Some(pause) = this.pause {
                    ready!(poll_step(cx));
                    let is_cancelled = ready!(pause.end.as_mut().poll(cx)).is_some();
                    if let Some(pause) = this.pause.take()
                        && is_cancelled
                    {
                        return Poll::Ready(Err(pause.error));
                    }
                } else {
                    this.retry.budget.count_first_try();
                }
                this.attempt.set(Some((this.call)()));
            }
            let attempt = this.attempt.as_mut().as_pin_mut().expect("set above");
            let result = ready!(attempt.poll(cx));
            this.attempt.set(None);
            let Err(error) = result else {
                return Poll::Ready(result);
            };
            if !(this.is_transient)(&error) {
                return Poll::Ready(Err(error));
            }
            let Some(due) = this.retry.book() else {
                return Poll::Ready(Err(error));
            };
            let end = Box::pin(clock::until(Some(due), context::cancelled()));
            *this.pause = Some(Pause { error, end });
        }
    }
}

impl<I, F, Fut, P, T, E> Future for Retrying<'_, I, F, Fut, P, T, E> {
    type Output = Result<T, E>;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        (self.run)(self, cx)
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

impl<I, F, Fut, P, T, E> fmt::Debug for Retrying<'_, I, F, Fut, P, T, E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Retrying").finish_non_exhaustive()
    }
}
