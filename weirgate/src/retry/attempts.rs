//! One call, tried again after each of a list of delays.

use std::borrow::Cow;
use std::future::{Pending, pending};
use std::pin::{Pin, pin};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use pin_project_lite::pin_project;
use tokio::task::coop;
use tokio::time::{Instant, Sleep, sleep_until};

use super::RetryBudget;
use super::nesting::Marks;
use crate::clock;
use crate::delays::Delays;

/// The most that a delay from outside counts for, so that a peer cannot park a retry.
const LONGEST_ASKED: Duration = Duration::from_secs(300);

pin_project! {
    /// Tries a call again after each of its delays, as far as a [`RetryBudget`] allows.
    ///
    /// The delays are any iterator of `Duration`s, such as an array or one of `backon`'s backoffs. Give
    /// them jitter, so that callers that fail together do not come back together.
    ///
    /// The context's deadline and cancel signal do not end the retries, so work that is winding up can
    /// still flush. [`before`](Self::before) and [`until`](Self::until) ask for that.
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
    #[must_use = "call `run` with the work to try, or `start`"]
    pub struct Retry<'a, I, U = Pending<()>> {
        delays: I,
        budget: Cow<'a, RetryBudget>,
        deadline: Option<Instant>,
        #[pin]
        stop: U,
    }
}

impl<'a, I: Iterator<Item = Duration>> Retry<'a, I> {
    /// At most one retry for each of `delays`.
    pub fn new(delays: impl IntoIterator<IntoIter = I>, budget: &'a RetryBudget) -> Self {
        Self {
            delays: delays.into_iter(),
            budget: Cow::Borrowed(budget),
            deadline: None,
            stop: pending(),
        }
    }

    /// Gives up with the last error once `stop` has resolved, even in the middle of a delay.
    ///
    /// The first try is always made, and a try that is running is left to end. `stop` is polled only
    /// between tries.
    ///
    /// ```
    /// use std::time::Duration;
    /// use weirgate::{Retry, RetryBudget, context};
    ///
    /// # async fn call() -> std::io::Result<u32> { Ok(42) }
    /// # #[tokio::main(flavor = "current_thread")] async fn main() -> std::io::Result<()> {
    /// let answer = Retry::new([Duration::from_secs(1); 5], &RetryBudget::new(0.1, 10))
    ///     .before(context::deadline())
    ///     .until(context::cancelled())
    ///     .run(call)
    ///     .await?;
    /// assert_eq!(answer, 42);
    /// # Ok(()) }
    /// ```
    pub fn until<U: Future>(self, stop: U) -> Retry<'a, I, U> {
        Retry {
            delays: self.delays,
            budget: self.budget,
            deadline: self.deadline,
            stop,
        }
    }
}

impl<'a, I: Iterator<Item = Duration>, U: Future> Retry<'a, I, U> {
    /// Gives up with the last error, at once, when the next delay would reach `deadline`.
    ///
    /// It takes an `Instant`, or an `Option` such as [`context::deadline`](crate::context::deadline)
    /// gives. Of several, the earliest holds. The first try is always made, and a try that is running
    /// is left to end: [`timeout`](crate::timeout) stops one.
    pub fn before(mut self, deadline: impl Into<Option<Instant>>) -> Self {
        self.deadline = clock::earliest(self.deadline, deadline.into());
        self
    }

    /// Awaits `call` until it succeeds or may not be tried again, and gives its last result.
    ///
    /// # Errors
    ///
    /// The last try's error, as soon as the delays or the budget are used up, or
    /// [`when`](Retrying::when), [`before`](Self::before) or [`until`](Self::until) rules out a retry.
    ///
    /// # Cancel safety
    ///
    /// Dropping the call drops the try that is running. A retry that was paid for is not refunded.
    pub fn run<F, Fut, T, E>(self, call: F) -> Retrying<'a, I, F, Fut, AnyError<E>, T, E, U>
    where
        F: FnMut() -> Fut,
        Fut: Future<Output = Result<T, E>>,
    {
        Retrying::new(self, call, |_| true, |_| None)
    }

    /// Pays for the next try and starts its delay, or gives `error` back if there is to be none.
    /// `asked` is a delay from outside, which can only lengthen ours.
    pub(super) fn pause<E>(
        mut self: Pin<&mut Self>,
        error: E,
        asked: Option<Duration>,
        cx: &mut Context<'_>,
    ) -> Result<Pause<E>, E> {
        if !self.as_mut().is_stopped(cx)
            && let this = self.project()
            && let Some(delay) = this.delays.next()
            && let delay = delay.max(asked.unwrap_or_default().min(LONGEST_ASKED))
            && let Some(due) = clock::after(delay)
            && this.deadline.is_none_or(|deadline| due < deadline)
            && this.budget.try_spend()
        {
            let sleep = (!delay.is_zero()).then(|| Box::pin(sleep_until(due)));
            return Ok(Pause { error, sleep });
        }
        Err(error)
    }

    /// Waits out the pause, if there is one, and gives the marks of the try that may then start.
    #[inline]
    pub(super) fn poll_next_try<E>(
        mut self: Pin<&mut Self>,
        pause: &mut Option<Pause<E>>,
        cx: &mut Context<'_>,
    ) -> Poll<Result<Marks, E>> {
        if let Some(pause) = pause.take_if(|_| self.as_mut().is_stopped(cx)) {
            return Poll::Ready(Err(pause.error));
        }
        match pause.as_mut().map(|pause| &mut pause.sleep) {
            Some(Some(sleep)) => ready!(sleep.as_mut().poll(cx)),
            Some(None) => ready!(coop::poll_proceed(cx)).made_progress(),
            None => {}
        }
        Poll::Ready(Ok(match pause.take() {
            Some(_) => Marks::extra_try(&self.budget),
            None => Marks::first_try(&self.budget),
        }))
    }

    fn is_stopped(self: Pin<&mut Self>, cx: &mut Context<'_>) -> bool {
        // A try that used up the task's budget must not hide a signal that has fired.
        let stop = pin!(coop::unconstrained(self.project().stop));
        stop.poll(cx).is_ready()
    }
}

impl<I, U> Retry<'_, I, U> {
    /// The same, borrowing and pinning nothing, with the marks of a first try that starts now.
    pub(super) fn into_started(self) -> (Retry<'static, I, Pin<Box<U>>>, Marks) {
        let marks = Marks::first_try(&self.budget);
        let retry = Retry {
            delays: self.delays,
            budget: Cow::Owned(self.budget.into_owned()),
            deadline: self.deadline,
            stop: Box::pin(self.stop),
        };
        (retry, marks)
    }

    /// The same, with delays that can start over and a budget that is not borrowed.
    pub(super) fn into_resettable(self) -> Retry<'static, Delays<I>, U> {
        Retry {
            delays: Delays::new(self.delays),
            budget: Cow::Owned(self.budget.into_owned()),
            deadline: self.deadline,
            stop: self.stop,
        }
    }
}

impl<I, U> Retry<'_, Delays<I>, U> {
    /// Goes back to the first delay, and earns as a first try does.
    #[inline]
    pub(super) fn count_success(self: Pin<&mut Self>) {
        let this = self.project();
        this.delays.reset();
        this.budget.count_first_try();
    }
}

/// The filter of a retry that was given none.
pub(super) type AnyError<E> = fn(&E) -> bool;

/// The `delay_from` of a retry that was given none.
type NoDelay<E> = fn(&E) -> Option<Duration>;

pin_project! {
    /// The future of [`Retry::run`].
    #[must_use = "futures do nothing unless awaited"]
    pub struct Retrying<'a, I, F, Fut, P, T, E, U = Pending<()>, D = NoDelay<E>> {
        #[pin]
        retry: Retry<'a, I, U>,
        call: F,
        is_transient: P,
        asked_delay: D,
        #[pin]
        attempt: Option<Fut>,
        marks: Marks,
        pause: Option<Pause<E>>,
        // So that `Future` needs no bounds, which the compiler cannot prove in a check for `Send`.
        run: PollFn<Retrying<'a, I, F, Fut, P, T, E, U, D>, Result<T, E>>,
    }
}

pub(super) type PollFn<S, T> = fn(Pin<&mut S>, &mut Context<'_>) -> Poll<T>;

/// The time between a failure and the next try.
pub(super) struct Pause<E> {
    error: E,
    /// `None` for a delay of zero, which Tokio would round up. Boxed, so that first tries stay small.
    sleep: Option<Pin<Box<Sleep>>>,
}

impl<'a, I, F, Fut, P, T, E, D> Retrying<'a, I, F, Fut, P, T, E, Pending<()>, D>
where
    I: Iterator<Item = Duration>,
    F: FnMut() -> Fut,
    Fut: Future<Output = Result<T, E>>,
    P: FnMut(&E) -> bool,
    D: FnMut(&E) -> Option<Duration>,
{
    /// As [`Retry::until`].
    pub fn until<U: Future>(self, stop: U) -> Retrying<'a, I, F, Fut, P, T, E, U, D> {
        Retrying::new(
            self.retry.until(stop),
            self.call,
            self.is_transient,
            self.asked_delay,
        )
    }
}

impl<'a, I, F, Fut, P, T, E, U, D> Retrying<'a, I, F, Fut, P, T, E, U, D>
where
    I: Iterator<Item = Duration>,
    F: FnMut() -> Fut,
    Fut: Future<Output = Result<T, E>>,
    P: FnMut(&E) -> bool,
    D: FnMut(&E) -> Option<Duration>,
    U: Future,
{
    fn new(retry: Retry<'a, I, U>, call: F, is_transient: P, asked_delay: D) -> Self {
        Self {
            retry,
            call,
            is_transient,
            asked_delay,
            attempt: None,
            marks: Marks::default(),
            pause: None,
            run: Self::poll_tries,
        }
    }

    /// Retries only the errors for which `is_transient` is true. The default is all of them.
    pub fn when<Q>(self, is_transient: Q) -> Retrying<'a, I, F, Fut, Q, T, E, U, D>
    where
        Q: FnMut(&E) -> bool,
    {
        Retrying::new(self.retry, self.call, is_transient, self.asked_delay)
    }

    /// Waits at least as long as an error asks, as by `Retry-After`, up to five minutes.
    ///
    /// The wait still uses up one of the delays, and is never shorter than that one.
    /// [`before`](Self::before) and [`until`](Self::until) hold as for any other.
    pub fn delay_from<A>(self, asked_delay: A) -> Retrying<'a, I, F, Fut, P, T, E, U, A>
    where
        A: FnMut(&E) -> Option<Duration>,
    {
        Retrying::new(self.retry, self.call, self.is_transient, asked_delay)
    }

    /// As [`Retry::before`].
    pub fn before(mut self, deadline: impl Into<Option<Instant>>) -> Self {
        self.retry = self.retry.before(deadline);
        self
    }

    #[inline]
    fn poll_tries(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<T, E>> {
        let mut this = self.project();
        loop {
            if this.attempt.is_none() {
                *this.marks = ready!(this.retry.as_mut().poll_next_try(this.pause, cx))?;
                this.marks.enter(|| this.attempt.set(Some((this.call)())));
            }
            let attempt = this.attempt.as_mut().as_pin_mut().expect("set above");
            let result = ready!(this.marks.enter(|| attempt.poll(cx)));
            this.attempt.set(None);
            match result {
                Err(error) if (this.is_transient)(&error) => {
                    let asked = (this.asked_delay)(&error);
                    *this.pause = Some(this.retry.as_mut().pause(error, asked, cx)?);
                }
                result => return Poll::Ready(result),
            }
        }
    }
}

impl<I, F, Fut, P, T, E, U, D> Future for Retrying<'_, I, F, Fut, P, T, E, U, D> {
    type Output = Result<T, E>;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        (self.run)(self, cx)
    }
}

opaque_debug!(Retrying<'a, I, F, Fut, P, T, E, U, D>);
