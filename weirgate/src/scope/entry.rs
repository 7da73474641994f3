//! The three calls that open a scope, and the future that they return.

#![allow(clippy::type_complexity, reason = "callers never write these types")]

use std::fmt;
use std::marker::PhantomData;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use pin_project_lite::pin_project;

use super::driver::{Body, Driver, Options};
use super::rule::{All, Each, First, Rule};
use super::{AllFailed, FailFast, Gather, Outcome, Scope};
use crate::clock::Timer;
use crate::error::nonzero;

/// Runs `body` and the children that it starts, until all succeed or one fails.
///
/// The first error, the body's or a child's, cancels the rest and is the result. Nothing starts
/// after it. A panic does the same, and then resumes here. If nothing else names the error type, end
/// the body with `Ok::<_, MyError>(value)`.
///
/// ```
/// use weirgate::scope;
///
/// async fn load_name(id: &u32) -> Result<String, std::io::Error> {
///     Ok(format!("user {id}"))
/// }
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> std::io::Result<()> {
/// let id = 7;
/// let page = scope(async |s| {
///     let name = s.fork(load_name(&id)); // borrows, and runs in this task
///     let score = s.spawn(async { Ok(6 * 7) }); // runs in parallel
///     Ok(format!("{}: {}", name.await, score.await))
/// })
/// .await?;
/// assert_eq!(page, "user 7: 42");
/// # Ok(()) }
/// ```
#[track_caller]
pub fn scope<'env, F, Fut, T, E>(
    body: F,
) -> Scoped<'env, F, Fut, Result<T, E>, E, FailFast, All, Result<T, E>>
where
    F: FnOnce(Scope<'env, E>) -> Fut,
    Fut: Future<Output = Result<T, E>>,
{
    Scoped::new(Some(body), Options::new())
}

/// Gives the value of the first child to succeed, and cancels the rest.
///
/// If all fail, the result is [`AllFailed`], with every error in fork order. A
/// panic cancels the rest, and then resumes here.
///
/// ```
/// # #[tokio::main(flavor = "current_thread")] async fn main() {
/// let answer = weirgate::first_success(async |s| {
///     s.fork(async { Err("replica 1 is down") });
///     s.fork(async { Ok(42) });
/// });
/// assert_eq!(answer.await, Ok(42));
/// # }
/// ```
#[track_caller]
pub fn first_success<'env, F, Fut, T, E>(
    body: F,
) -> Scoped<'env, F, Fut, (), E, Gather<T>, First, Result<T, AllFailed<E>>>
where
    F: FnOnce(Scope<'env, E, Gather<T>>) -> Fut,
    Fut: Future<Output = ()>,
{
    Scoped::new(Some(body), Options::new())
}

/// Lets every child run to its end, and gives each one's [`Outcome`] in fork order.
///
/// A child's error or panic does not touch the others.
///
/// ```
/// use weirgate::Outcome;
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() {
/// let outcomes = weirgate::supervised(async |s| {
///     s.fork(async { Err("no weather today") });
///     s.spawn(async { Ok(42) });
/// });
/// assert_eq!(outcomes.await, [Outcome::Err("no weather today"), Outcome::Ok(42)]);
/// # }
/// ```
#[track_caller]
pub fn supervised<'env, F, Fut, T, E>(
    body: F,
) -> Scoped<'env, F, Fut, (), E, Gather<T>, Each, Vec<Outcome<T, E>>>
where
    F: FnOnce(Scope<'env, E, Gather<T>>) -> Fut,
    Fut: Future<Output = ()>,
{
    Scoped::new(Some(body), Options::new())
}

pin_project! {
    /// A scope that has yet to be awaited: set its options, then await it.
    ///
    /// Dropping it cancels all of its children, with no grace.
    ///
    /// An error that it cannot return, such as one from clean-up after a timeout, is logged as a
    /// warning, with the error's type and the line that started the child.
    #[must_use = "a scope does nothing unless awaited"]
    pub struct Scoped<'env, F, Fut, B, E, P, R, O> {
        open: Option<F>,
        options: Options,
        // Dropped before the driver, so that its drop can still use the handle.
        #[pin]
        body: Option<Fut>,
        driver: Option<Driver<'env, E, P>>,
        output: Option<B>,
        #[pin]
        timer: Timer,
        // `run`, so that `Future` needs no bounds. The compiler cannot prove them when it asks
        // whether a generic `async fn` that was given this future is `Send`.
        run: fn(Pin<&mut Scoped<'env, F, Fut, B, E, P, R, O>>, &mut Context<'_>) -> Poll<O>,
        rule: PhantomData<fn() -> R>,
    }
}

impl<'env, F, Fut, B, E, P, R, O> Scoped<'env, F, Fut, B, E, P, R, O>
where
    F: FnOnce(Scope<'env, E, P>) -> Fut,
    Fut: Future<Output = B>,
    R: Rule<B, P, E, Output = O>,
{
    #[inline]
    fn new(open: Option<F>, options: Options) -> Self {
        Self {
            open,
            options,
            driver: None,
            body: None,
            output: None,
            timer: Timer::default(),
            run: Self::run,
            rule: PhantomData,
        }
    }

    /// Runs at most `limit` children at once. The rest wait unstarted, in fork order.
    ///
    /// A child keeps its slot and is always polled. While it, or work beneath it, awaits a
    /// [`Child`](crate::Child) that has not started, that child runs in its slot, one at a time. So
    /// recursion cannot deadlock, and goes depth first. [`ready`](Scope::ready) lends in the same way.
    ///
    /// # Panics
    ///
    /// If `limit` is 0.
    #[track_caller]
    pub fn limit(mut self, limit: usize) -> Self {
        self.options.limit = Some(nonzero("limit", limit));
        self
    }

    /// Stops the scope after `duration`, counted from its first poll, and makes that its children's
    /// [deadline](crate::context::deadline).
    ///
    /// The result is wrapped in `Result<_, DeadlineExceeded>`. A [`supervised`] scope keeps its
    /// `Vec` instead, with the unfinished children as `Cancelled`.
    pub fn timeout<Timed>(
        mut self,
        duration: Duration,
    ) -> Scoped<'env, F, Fut, B, E, P, R::Timed, Timed>
    where
        R::Timed: Rule<B, P, E, Output = Timed>,
    {
        self.options.timeout = Some(duration);
        Scoped::new(self.open, self.options)
    }

    /// Once the scope is decided or timed out, gives running children `duration` to clean up.
    ///
    /// They see [`context::cancelled`](crate::context::cancelled), and are dropped when the time is
    /// up, which is their [deadline](crate::context::deadline) meanwhile. The body is dropped at once.
    pub fn grace(mut self, duration: Duration) -> Self {
        self.options.grace = Some(duration);
        self
    }

    fn run(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<O> {
        // Only opening costs budget here. If every poll did, scopes nested deeper than a task has
        // budget would never reach the innermost.
        let budget = ready!(tokio::task::coop::poll_proceed(cx));
        if self.open.is_some() {
            budget.made_progress();
        }
        drop(budget);

        let this = self.project();
        let open = this.open.take().map(|open| {
            let handle = this
                .driver
                .insert(Driver::new(*this.options, R::ENDS))
                .handle();
            move || open(handle)
        });
        let driver = this.driver.as_mut().expect("scope polled after it ended");
        let mut body = OpenBody {
            open,
            future: this.body,
            output: this.output,
            is_failure: R::is_failure,
        };
        ready!(driver.poll(&mut body, this.timer, cx));

        let mut verdict = driver.conclude();
        *this.driver = None;
        verdict.log_errors_left_out(R::ENDS, this.options.site);
        match verdict.panic.take() {
            Some(panic) => panic.resume(),
            None => Poll::Ready(R::conclude(body.output.take(), verdict)),
        }
    }
}

impl<F, Fut, B, E, P, R, O> Future for Scoped<'_, F, Fut, B, E, P, R, O> {
    type Output = O;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<O> {
        (self.run)(self, cx)
    }
}

struct OpenBody<'a, Open, Fut, B, Check> {
    /// Makes the future, at its first poll.
    open: Option<Open>,
    future: Pin<&'a mut Option<Fut>>,
    output: &'a mut Option<B>,
    is_failure: Check,
}

impl<Open, Fut, B, Check> Body for OpenBody<'_, Open, Fut, B, Check>
where
    Open: FnOnce() -> Fut,
    Fut: Future<Output = B>,
    Check: Fn(&B) -> bool,
{
    fn poll(&mut self, cx: &mut Context<'_>) -> Poll<bool> {
        if let Some(open) = self.open.take() {
            self.future.set(Some(open()));
        }
        let Some(future) = self.future.as_mut().as_pin_mut() else {
            return Poll::Pending;
        };
        let output = self.output.insert(ready!(future.poll(cx)));
        self.future.set(None);
        Poll::Ready((self.is_failure)(output))
    }

    fn is_gone(&self) -> bool {
        self.future.is_none()
    }

    fn drop_now(&mut self) {
        // A value is of no use now, and may own work that the scope has to wait for.
        let _value = self.output.take_if(|output| !(self.is_failure)(output));
        self.future.set(None);
    }
}

impl<F, Fut, B, E, P, R, O> fmt::Debug for Scoped<'_, F, Fut, B, E, P, R, O> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Scoped").field(&self.options).finish()
    }
}
