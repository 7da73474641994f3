//! One call under a fleet's limit with options of its own.

use std::future::poll_fn;
use std::hash::Hash;
use std::pin::pin;
use std::task::Poll;
use std::time::Duration;

use weirgate::{Admit, Priority, Terms};

use crate::{Acquire, FleetError, FleetLimiter, FleetPermit};

impl FleetLimiter {
    /// Starts a call that has a weight, a priority, a key or a way to wait of its own.
    pub fn request(&self) -> Request<'_> {
        Request {
            fleet: self,
            terms: Terms::new(),
        }
    }
}

/// One call with options, from [`FleetLimiter::request`].
///
/// A weight counts across the fleet. A priority and a key order the call within this member.
///
/// ```no_run
/// # async fn export(fleet: weirgate_redis::FleetLimiter) -> Result<(), weirgate_redis::FleetError> {
/// let request = fleet.request().weight(4).key("tenant 7");
/// request.priority(weirgate::Priority::Low).run(async { "an export" }).await?;
/// # Ok(()) }
/// ```
#[derive(Debug, Clone, Copy)]
#[must_use = "a request does nothing without `run` or `acquire`"]
pub struct Request<'a> {
    fleet: &'a FleetLimiter,
    terms: Terms,
}

impl Request<'_> {
    /// Takes `weight` of the fleet's slots, all at once. A weight of 0 takes one slot.
    ///
    /// While it is next in turn, lighter work does not pass it. A call that is heavier than the
    /// fleet's limit runs alone.
    pub fn weight(mut self, weight: usize) -> Self {
        self.terms = self.terms.weight(weight);
        self
    }

    /// As [`weirgate::Request::priority`], among this member's callers.
    pub fn priority(mut self, priority: Priority) -> Self {
        self.terms = self.terms.priority(priority);
        self
    }

    /// As [`weirgate::Request::key`], among this member's callers.
    pub fn key(mut self, key: impl Hash) -> Self {
        self.terms = self.terms.key(key);
        self
    }

    /// Replaces the member's [`max_wait`](crate::FleetBuilder::max_wait).
    pub fn max_wait(mut self, wait: Duration) -> Self {
        self.terms = self.terms.max_wait(wait);
        self
    }

    /// As [`weirgate::Request::wait_for_room`]. An outage still refuses the call.
    pub fn wait_for_room(mut self) -> Self {
        self.terms = self.terms.wait_for_room();
        self
    }

    /// As [`FleetLimiter::run`].
    ///
    /// # Errors
    ///
    /// [`FleetError::LeaseLost`] if `future` was dropped partway, and another [`FleetError`] if it
    /// was never polled.
    ///
    /// # Cancel safety
    ///
    /// Dropping the call drops `future` and frees its slots, or its place in the queue.
    #[track_caller]
    pub fn run<F: Future>(self, future: F) -> impl Future<Output = Result<F::Output, FleetError>> {
        run(self.acquire(), future, |_| false)
    }

    /// As [`run`](Self::run), and counts an `Err` from `future` as a failure.
    #[track_caller]
    pub fn try_run<F: Future<Output = Result<T, E>>, T, E>(
        self,
        future: F,
    ) -> impl Future<Output = Result<F::Output, FleetError>> {
        run(self.acquire(), future, Result::is_err)
    }

    /// As [`FleetLimiter::acquire`].
    ///
    /// # Errors
    ///
    /// [`FleetError`] says why there is no permit.
    ///
    /// # Cancel safety
    ///
    /// Dropping the call frees its place in the queue.
    #[track_caller]
    pub fn acquire(self) -> Acquire {
        self.fleet.admit(self.terms)
    }
}

async fn run<F: Future>(
    acquire: Acquire,
    future: F,
    is_failure: fn(&F::Output) -> bool,
) -> Result<F::Output, FleetError> {
    let permit = acquire.await?;
    let lease = permit.lease.clone();
    let mut running = Running(Some(permit));
    let output = {
        let mut future = pin!(future);
        let mut lost = pin!(lease.lost.cancelled());
        poll_fn(|cx| {
            if lease.has_ended() {
                return Poll::Ready(Err(FleetError::LeaseLost));
            }
            match future.as_mut().poll(cx) {
                Poll::Ready(output) => Poll::Ready(Ok(output)),
                Poll::Pending => lost.as_mut().poll(cx).map(|()| Err(FleetError::LeaseLost)),
            }
        })
        .await?
    };
    if let Some(permit) = running.0.take().filter(|_| is_failure(&output)) {
        permit.fail();
    }
    Ok(output)
}

/// Counts work that is dropped partway as aborted.
struct Running(Option<FleetPermit>);

impl Drop for Running {
    fn drop(&mut self) {
        if let Some(permit) = self.0.take() {
            permit.abort();
        }
    }
}
