//! One piece of work with options of its own.

use std::hash::Hash;
use std::time::Duration;

use super::claim::Claim;
use super::{Acquire, Limiter, Permit, Priority, Run, Terms, TryRun};
use crate::context::Context;
use crate::error::Rejected;
use crate::task::{Home, Setup, Task};

/// One piece of work with a weight, a priority, a key or a wait limit. It comes from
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
    pub(super) limiter: &'a Limiter,
    pub(super) terms: Terms,
}

impl<'a> Request<'a> {
    /// Takes `weight` slots, and still one place in the queue.
    ///
    /// While it is next in turn, lighter work does not pass it. Work that is heavier than the limit
    /// runs alone.
    ///
    /// # Panics
    ///
    /// If `weight` is 0.
    #[track_caller]
    pub fn weight(mut self, weight: usize) -> Self {
        self.terms = self.terms.weight(weight);
        self
    }

    /// Goes ahead of all waiting work of a lower priority. Running work is never stopped for it.
    pub fn priority(mut self, priority: Priority) -> Self {
        self.terms = self.terms.priority(priority);
        self
    }

    /// Shares the limit fairly among keys, such as tenants: a free slot goes to the waiting key that
    /// has the fewest.
    ///
    /// One key may use the whole limit while no other waits. Keys are equal when they hash alike, so
    /// use one type for them. A key with no work costs no memory.
    pub fn key(mut self, key: impl Hash) -> Self {
        self.terms = self.terms.key(key);
        self
    }

    /// Replaces the limiter's [`max_wait`](crate::LimiterBuilder::max_wait).
    pub fn max_wait(mut self, wait: Duration) -> Self {
        self.terms = self.terms.max_wait(wait);
        self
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
    pub fn run<F: Future>(self, future: F) -> Run<'a, F> {
        Run::new(Claim::on_terms(&self.limiter.gate, self.terms), future)
    }

    /// As [`run`](Self::run), and counts an `Err` from `future` as a failure.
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
        let setup = Setup::detachable(Home::current(), Context::current());
        self.limiter.gate.submit_on_terms(future, setup, self.terms)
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
    pub fn acquire(self) -> Acquire {
        Acquire::new(Claim::on_terms(self.limiter.gate.clone(), self.terms))
    }

    /// As [`Limiter::try_acquire`].
    ///
    /// # Errors
    ///
    /// [`Rejected::Full`] if the slots are not free or other work waits, and [`Rejected::Closed`]
    /// after a close.
    pub fn try_acquire(self) -> Result<Permit, Rejected> {
        let mut claim = Claim::on_terms(self.limiter.gate.clone(), self.terms);
        claim.try_now()?;
        Ok(Permit::new(claim))
    }
}
