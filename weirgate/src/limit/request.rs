//! One piece of work with options of its own.

use std::fmt::Display;
use std::time::Duration;

use super::claim::Claim;
use super::terms::setters;
use super::wait::Wait;
use super::{Acquire, Limiter, Permit, Run, Terms, TryRun};
use crate::error::Rejected;
use crate::task::{Task, boxed_if_large, error_of, forbid_in_async, never_fails};

impl Limiter {
    /// Starts a call that has a weight, a cost, a priority, a key or a way to wait of its own.
    pub fn request(&self) -> Request<'_> {
        Request {
            limiter: self,
            terms: Terms::new(),
        }
    }
}

/// One piece of work with a weight, a cost, a priority, a key or a way to wait. It comes from
/// [`Limiter::request`].
///
/// All work shares the limiter's one queue, and is first come, first served within a priority and
/// key. When the queue is full, the waiter that loses its place is the newest of the largest key at
/// the lowest priority, which may be the newcomer. It gets [`Rejected::Full`].
///
/// ```
/// use weirgate::{Limiter, Priority};
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() {
/// let limiter = Limiter::new(8, 64);
/// let export = limiter.request().weight(4).priority(Priority::Low).key("tenant 7");
/// assert_eq!(export.run(async { 42 }).await, Ok(42));
/// # }
/// ```
#[derive(Debug, Clone, Copy)]
#[must_use = "a request does nothing without `run`, `submit` or `acquire`"]
pub struct Request<'a> {
    limiter: &'a Limiter,
    terms: Terms,
}

impl<'a> Request<'a> {
    setters!();

    fn terms_mut(&mut self) -> &mut Terms {
        &mut self.terms
    }

    /// As [`Limiter::run`].
    ///
    /// # Errors
    ///
    /// [`Rejected`] says why `future` was never polled.
    ///
    /// # Cancel safety
    ///
    /// Dropping the call drops `future` and frees its slots, or its place in the queue, at once.
    #[track_caller]
    pub fn run<F: Future>(self, future: F) -> Run<'a, F> {
        Run::new(Claim::new(&self.limiter.shared, &self.terms), future)
    }

    /// As [`run`](Self::run), and counts an `Err` from `future` as a failure.
    #[track_caller]
    pub fn try_run<F: Future<Output = Result<T, E>>, T, E>(self, future: F) -> TryRun<'a, F> {
        TryRun::new(self.run(future))
    }

    /// As [`Limiter::submit`].
    ///
    /// # Panics
    ///
    /// Outside a Tokio runtime.
    #[track_caller]
    pub fn submit<F>(self, future: F) -> Task<F::Output>
    where
        F: Future + Send + 'static,
        F::Output: Send + 'static,
    {
        boxed_if_large!(future: F, self.limiter.shared.submit(future, never_fails, &self.terms))
    }

    /// As [`Limiter::try_submit`].
    ///
    /// # Panics
    ///
    /// Outside a Tokio runtime.
    #[track_caller]
    pub fn try_submit<F, T, E>(self, future: F) -> Task<Result<T, E>>
    where
        F: Future<Output = Result<T, E>> + Send + 'static,
        T: Send + 'static,
        E: Display + Send + 'static,
    {
        boxed_if_large!(future: F, self.limiter.shared.submit(future, error_of, &self.terms))
    }

    /// As [`Limiter::acquire`].
    ///
    /// # Errors
    ///
    /// [`Rejected`] says why there is no permit.
    ///
    /// # Cancel safety
    ///
    /// Dropping the call frees its place in the queue, and passes on slots it was just given.
    #[track_caller]
    pub fn acquire(self) -> Acquire {
        Acquire::new(Claim::new(self.limiter.shared.clone(), &self.terms))
    }

    /// As [`Limiter::try_acquire`].
    ///
    /// # Errors
    ///
    /// [`Rejected::Full`] if the slots are not free or other work waits, and [`Rejected::Closed`]
    /// after a close.
    #[track_caller]
    pub fn try_acquire(self) -> Result<Permit, Rejected> {
        let mut claim = Claim::new(self.limiter.shared.clone(), &self.terms);
        claim.try_now()?;
        Ok(Permit::new(claim))
    }

    /// As [`Limiter::blocking_acquire`].
    ///
    /// # Errors
    ///
    /// [`Rejected`] says why there is no permit.
    ///
    /// # Panics
    ///
    /// In async code, where blocking would stall other tasks.
    #[track_caller]
    pub fn blocking_acquire(self) -> Result<Permit, Rejected> {
        forbid_in_async();
        let mut claim = Claim::new(self.limiter.shared.clone(), &self.terms);
        Wait::block(&mut claim, self.terms.max_wait)?;
        Ok(Permit::new(claim))
    }

    /// The least time until the rates, pauses and breakers would let this work start. It spends nothing.
    ///
    /// The waiters that are sure to go first are counted. The wait for a slot is not, as nobody knows it.
    #[must_use]
    pub fn ready_in(self) -> Duration {
        super::Admit::ready_in(self.limiter, self.terms)
    }
}
