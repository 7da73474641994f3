//! The limiter's public calls.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use tokio_util::sync::CancellationToken;

use super::claim::Claim;
use super::gate::Gate;
use super::wait::Wait;
use super::{Acquire, LimiterBuilder, Permit, Request, Run, Stats, Terms, TryRun};
use crate::context::Context;
use crate::error::{Rejected, nonzero};
use crate::task::{Drained, Home, Setup, Task, forbid_in_async};

/// A limit on running work, with a bounded queue in front of it.
///
/// Exactly `limit + queue` pieces of work are admitted, first come first served, and the rest are
/// refused at once. Clones share one limit. Work that was admitted finishes even if the limiter is
/// dropped.
///
/// | Call | The work runs | It is admitted |
/// |---|---|---|
/// | [`run`](Self::run), [`try_run`](Self::try_run) | in the caller's task, and may borrow | when first polled |
/// | [`submit`](Self::submit) | on its own, in parallel | at the call |
/// | [`acquire`](Self::acquire) | wherever the [`Permit`] goes | when first polled |
///
/// ```
/// use weirgate::{Limiter, Rejected, TaskError};
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() {
/// let limiter = Limiter::new(1, 1);
/// let running = limiter.submit(async { 1 });
/// let waiting = limiter.submit(async { 2 });
/// let refused = limiter.submit(async { 3 });
///
/// assert_eq!(refused.await, Err(TaskError::Rejected(Rejected::Full)));
/// assert_eq!((running.await, waiting.await), (Ok(1), Ok(2)));
/// # }
/// ```
///
/// # Nesting
///
/// Work that holds a slot and waits for another from the same limiter deadlocks once every slot is
/// held by such work. Give each level a limiter of its own, and always enter them in the same order.
/// A [`max_wait`](LimiterBuilder::max_wait) turns that deadlock into [`Rejected::TimedOut`].
#[derive(Clone)]
pub struct Limiter {
    pub(super) gate: Arc<Gate>,
}

impl Limiter {
    /// A limiter that runs `limit` pieces of work at once and lets `queue` more wait.
    ///
    /// Set `limit` to what the resource can take. The longest wait is about `queue` divided by the
    /// throughput, so set `queue` to the throughput times the wait that callers will bear. It may
    /// be 0. Memory follows use, so `usize::MAX` is fine for either.
    ///
    /// # Panics
    ///
    /// If `limit` is 0.
    #[track_caller]
    pub fn new(limit: usize, queue: usize) -> Self {
        Self::builder(limit, queue).build()
    }

    /// As [`new`](Self::new), with options.
    ///
    /// ```
    /// # use std::time::Duration;
    /// let limiter = weirgate::Limiter::builder(8, 64)
    ///     .name("db")
    ///     .max_wait(Duration::from_secs(2))
    ///     .build();
    /// ```
    ///
    /// # Panics
    ///
    /// If `limit` is 0.
    #[track_caller]
    pub fn builder(limit: usize, queue: usize) -> LimiterBuilder {
        LimiterBuilder::new(nonzero("limit", limit), queue)
    }

    /// Waits for a slot, then runs `future` in the caller's task.
    ///
    /// # Errors
    ///
    /// [`Rejected`] says why `future` was never polled.
    ///
    /// # Cancel safety
    ///
    /// Dropping the call drops `future` and frees its slot, or its place in the queue, at once.
    #[inline]
    pub fn run<F: Future>(&self, future: F) -> Run<'_, F> {
        Run::new(Claim::new(&self.gate), future)
    }

    /// As [`run`](Self::run), and counts an `Err` from `future` as a failure.
    ///
    /// ```
    /// # #[tokio::main(flavor = "current_thread")] async fn main() {
    /// let limiter = weirgate::Limiter::new(8, 64);
    /// let parsed = limiter.try_run(async { "x".parse::<u8>() }).await;
    /// assert!(matches!(parsed, Ok(Err(_))));
    /// assert_eq!(limiter.stats().totals.failed, 1);
    /// # }
    /// ```
    #[inline]
    pub fn try_run<F, T, E>(&self, future: F) -> TryRun<'_, F>
    where
        F: Future<Output = Result<T, E>>,
    {
        TryRun::new(self.run(future))
    }

    /// Admits or refuses `future` now, and runs it on the current runtime when its turn comes.
    ///
    /// The work goes on while the [`Task`] is held or detached. A refused task has already failed.
    ///
    /// # Panics
    ///
    /// Outside a Tokio runtime.
    #[track_caller]
    pub fn submit<F>(&self, future: F) -> Task<F::Output>
    where
        F: Future + Send + 'static,
        F::Output: Send + 'static,
    {
        self.submit_as(
            future,
            Setup::detachable(Home::current(), Context::current()),
        )
    }

    /// Waits for a slot, which is held until the [`Permit`] is dropped.
    ///
    /// # Errors
    ///
    /// [`Rejected`] says why there is no permit.
    ///
    /// # Cancel safety
    ///
    /// Dropping the call frees its place in the queue, and passes on a slot it was just given.
    #[inline]
    pub fn acquire(&self) -> Acquire {
        Acquire::new(Claim::new(self.gate.clone()))
    }

    /// Takes a slot if one is free now.
    ///
    /// # Errors
    ///
    /// [`Rejected::Full`] if the caller would have to wait, and [`Rejected::Closed`] after a close.
    #[inline]
    pub fn try_acquire(&self) -> Result<Permit, Rejected> {
        let mut claim = Claim::new(self.gate.clone());
        claim.try_now()?;
        Ok(Permit::new(claim))
    }

    /// As [`acquire`](Self::acquire), for a plain thread. It needs no runtime.
    ///
    /// # Errors
    ///
    /// [`Rejected`] says why there is no permit.
    ///
    /// # Panics
    ///
    /// In async code, where blocking would stall other tasks.
    #[track_caller]
    pub fn blocking_acquire(&self) -> Result<Permit, Rejected> {
        forbid_in_async();
        let mut claim = Claim::new(self.gate.clone());
        Wait::block(&mut claim)?;
        Ok(Permit::new(claim))
    }

    /// Starts a call that has a weight, a priority, a key or a wait limit of its own.
    pub fn request(&self) -> Request<'_> {
        Request {
            limiter: self,
            terms: Terms::new(),
        }
    }

    /// Changes the limit. After a cut, nothing starts until running work has fallen below it.
    ///
    /// An [`adaptive`](LimiterBuilder::adaptive) limiter moves to the nearest limit in its range, and
    /// goes on adapting from there.
    ///
    /// # Panics
    ///
    /// If `limit` is 0.
    #[track_caller]
    pub fn set_limit(&self, limit: usize) {
        let limit = nonzero("limit", limit);
        self.gate.edit(|ledger, _| ledger.set_limit(limit));
    }

    /// Changes both bounds at once, and gives the snapshot from that moment.
    ///
    /// This is for a limit that is set from outside. A `limit` of 0 pauses the limiter. The newest
    /// waiters that no longer fit in `queue` are refused with [`Rejected::Full`].
    pub fn set_bounds(&self, limit: usize, queue: usize) -> Stats {
        self.gate.stats_after(|ledger, effects| {
            (ledger.limit, ledger.capacity) = (limit, queue);
            ledger.make_room(effects);
            ledger.trim_queue(queue, Rejected::Full, effects);
        })
    }

    /// The name given to the builder.
    pub fn name(&self) -> Option<&str> {
        self.gate.name.as_deref()
    }

    /// One consistent snapshot of the limiter.
    pub fn stats(&self) -> Stats {
        self.gate.stats()
    }

    /// Refuses new work with [`Rejected::Closed`] and queued work with [`Rejected::Cancelled`].
    ///
    /// Running work is left alone. Closing twice does nothing more.
    pub fn close(&self) {
        self.gate.close();
    }

    /// Resolves at the next moment when nothing is running or queued.
    pub async fn idle(&self) {
        self.gate.idle().await;
    }

    /// Refuses new work, and gives admitted work `grace` to finish.
    ///
    /// The queue is served for half of the grace, and what is left of it is then cancelled. When
    /// the grace ends, submitted work is aborted. Work under [`run`](Self::run) or a [`Permit`]
    /// belongs to its caller, so it is counted as `abandoned`, and permits are
    /// [`revoked`](Permit::revoked). The call then waits up to 100 ms more for aborted work and
    /// revoked permits to be dropped.
    ///
    /// To drain only the running work, call [`close`](Self::close) first.
    ///
    /// # Cancel safety
    ///
    /// If the call is dropped, the limiter stays closed to new work and the rest goes on.
    pub async fn shutdown(&self, grace: Duration) -> Drained {
        self.gate.shutdown(grace, None).await
    }

    /// As `shutdown`, but it closes at the call, and the grace also ends when `cut` fires.
    pub(crate) fn begin_shutdown(
        &self,
        grace: Duration,
        cut: Option<&CancellationToken>,
    ) -> impl Future<Output = Drained> {
        self.gate.shutdown(grace, cut)
    }

    /// The same for all clones of one limiter.
    pub(crate) fn identity(&self) -> usize {
        Arc::as_ptr(&self.gate).addr()
    }
}

impl fmt::Debug for Limiter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Limiter")
            .field("name", &self.name())
            .field("stats", &self.stats())
            .finish()
    }
}
