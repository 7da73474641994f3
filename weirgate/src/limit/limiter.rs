//! The limiter's public calls.

use std::fmt::{self, Display};
use std::hash::Hash;
use std::sync::Arc;
use std::time::Duration;

use tokio_util::sync::CancellationToken;

use super::claim::Claim;
use super::shared::Shared;
use super::terms::hash_key;
use super::{Acquire, Permit, Rate, Run, Stats, Supply, Terms, TryRun};
use crate::error::Rejected;
use crate::task::{Drained, Executor, Setup, Task};
use crate::task::{boxed_if_large, error_of, never_fails};

/// A limit on running work, with a bounded queue in front of it.
///
/// Exactly `limit + queue` pieces of work are admitted, first come first served, and the rest are
/// refused at once. Clones share one limit. Work that was admitted finishes even if the limiter is
/// dropped.
///
/// | Call | The work runs | It is admitted |
/// |---|---|---|
/// | [`run`](Self::run), [`try_run`](Self::try_run) | in the caller's task, and may borrow | when first polled |
/// | [`submit`](Self::submit), [`try_submit`](Self::try_submit) | on its own, in parallel | at the call |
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
/// Work that holds a slot may wait for another. When every slot of some limiters and pools has been
/// held for a second by work that waits for those same ones, the newest such wait gets
/// [`Rejected::Deadlock`], and an error event shows the cycle. To avoid that, give each level a
/// limiter of its own, and always enter them in the same order.
///
/// A wait is refused only if nothing else can wake the holders. That is seen through `run`, `submit`,
/// the layers, `join!`, `select!`, scopes, fan-outs, concurrent maps and awaited tasks. A
/// [`timeout`](crate::timeout) or a `max_wait` with over a second to go does not count as a way out.
/// A pool job is the exception: it counts as stuck while its thread blocks on any of these, since what
/// else its `block_on` waits for cannot be seen.
///
/// In any other case nothing is refused, and the holders are named in a
/// [stall warning](crate::LimiterBuilder::stall_after): when one is a [`Permit`], or also waits for a
/// socket, a channel or a timer, or waits through `tokio::spawn` or `FuturesUnordered` (which is
/// inside `buffered`), whose other work cannot be seen.
///
/// # Waiters that are not polled
///
/// A waiter that has not come for its slot after a second loses it to the next. It is first in line
/// when it is polled again, and is not counted as queued until then.
#[derive(Clone)]
#[doc(alias = "ConcurrentReducer")]
pub struct Limiter {
    pub(super) shared: Arc<Shared>,
}

impl Limiter {
    /// Waits for a slot, then runs `future` in the caller's task.
    ///
    /// While the [deadline](crate::context::deadline) around it has passed, the call stays pending
    /// and starts nothing: the owner of the deadline ends it.
    ///
    /// # Errors
    ///
    /// [`Rejected`] says why `future` was never polled.
    ///
    /// # Cancel safety
    ///
    /// Dropping the call drops `future` and frees its slot, or its place in the queue, at once.
    #[track_caller]
    #[inline]
    pub fn run<F: Future>(&self, future: F) -> Run<'_, F> {
        Run::new(Claim::new(&self.shared, Terms::PLAIN), future)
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
    #[track_caller]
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
    /// A job that had to wait may run on the Tokio task of the job whose slot it takes, so the two
    /// share a Tokio task id.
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
        boxed_if_large!(future: F, self.shared.submit(future, never_fails, Terms::PLAIN))
    }

    /// As [`submit`](Self::submit), and counts an `Err` from `future` as a failure.
    ///
    /// An error that nobody reads, as that of a detached task, is logged through `tracing`.
    ///
    /// ```
    /// # #[tokio::main(flavor = "current_thread")] async fn main() {
    /// let limiter = weirgate::Limiter::new(8, 64);
    /// limiter.try_submit(async { "x".parse::<u8>() }).detach();
    /// limiter.idle().await;
    /// assert_eq!(limiter.stats().totals.failed, 1);
    /// # }
    /// ```
    ///
    /// # Panics
    ///
    /// Outside a Tokio runtime.
    #[track_caller]
    pub fn try_submit<F, T, E>(&self, future: F) -> Task<Result<T, E>>
    where
        F: Future<Output = Result<T, E>> + Send + 'static,
        T: Send + 'static,
        E: Display + Send + 'static,
    {
        boxed_if_large!(future: F, self.shared.submit(future, error_of, Terms::PLAIN))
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
    #[track_caller]
    #[inline]
    pub fn acquire(&self) -> Acquire {
        Acquire::new(Claim::new(self.shared.clone(), Terms::PLAIN))
    }

    /// Takes a slot if one is free now.
    ///
    /// # Errors
    ///
    /// [`Rejected::Full`] if the caller would have to wait, and [`Rejected::Closed`] after a close.
    #[track_caller]
    #[inline]
    pub fn try_acquire(&self) -> Result<Permit, Rejected> {
        let mut claim = Claim::new(self.shared.clone(), Terms::PLAIN);
        claim.try_now()?;
        Ok(Permit::new(claim))
    }

    /// As [`acquire`](Self::acquire), for a plain thread. It needs no runtime.
    ///
    /// # Errors
    ///
    /// [`Rejected`] says why there is no permit. Nobody can drop this wait, so it also gives
    /// [`Rejected::TimedOut`] at the [deadline](crate::context::deadline).
    ///
    /// # Panics
    ///
    /// In async code, where blocking would stall other tasks.
    #[track_caller]
    pub fn blocking_acquire(&self) -> Result<Permit, Rejected> {
        self.request().blocking_acquire()
    }

    /// Changes the limit. After a cut, nothing starts until running work has fallen below it.
    ///
    /// A limit of 0 pauses the limiter: work queues up, and none starts until the next call. Given
    /// any other, an [`adaptive`](crate::LimiterBuilder::adaptive) limiter moves to the nearest limit
    /// in its range, and goes on adapting from there.
    pub fn set_limit(&self, limit: usize) {
        self.shared
            .edit(|state, _| state.admission.set_limit(limit));
    }

    /// Replaces the [`rate`](crate::LimiterBuilder::rate) that has the same period, or else the first.
    /// A limiter that has none gets this one.
    ///
    /// What was spent in the old rate's last period counts against the new one, so there is no fresh burst.
    pub fn set_rate(&self, rate: Rate) {
        self.shared
            .edit(|state, _| state.admission.quotas().set_rate(rate));
    }

    /// Starts nothing for `time`, as a `Retry-After` asks. Work waits as it does for a rate.
    ///
    /// Running work is left alone, and a pause that would last longer is not shortened. To pause until
    /// further notice, use [`set_limit(0)`](Self::set_limit).
    pub fn pause(&self, time: Duration) {
        self.shared
            .edit(|state, _| state.pause(&self.shared.grants, None, time));
    }

    /// As [`pause`](Self::pause), for the work of one [`key`](crate::Request::key). Other keys go on.
    pub fn pause_key(&self, key: impl Hash, time: Duration) {
        let key = Some(hash_key(key));
        self.shared
            .edit(|state, _| state.pause(&self.shared.grants, key, time));
    }

    /// Changes both bounds at once, and gives the snapshot from that moment.
    ///
    /// This is for a limit that is set from outside. Since that may rise at any time, no wait is
    /// refused as a deadlock from then on. The newest waiters that no longer fit in `queue` are refused
    /// with [`Rejected::Full`].
    pub fn set_bounds(&self, limit: usize, queue: usize) -> Stats {
        let (slots, of) = (limit, limit);
        self.set_supply(Supply::Slots { slots, of, queue }).stats
    }

    /// The name given to the builder.
    pub fn name(&self) -> Option<&str> {
        self.shared.name.as_deref()
    }

    /// One consistent snapshot of the limiter.
    pub fn stats(&self) -> Stats {
        self.shared.stats()
    }

    /// Refuses new work with [`Rejected::Closed`] and queued work with [`Rejected::Cancelled`].
    ///
    /// Running work is left alone. Closing twice does nothing more.
    pub fn close(&self) {
        self.shared.close();
    }

    /// Resolves at the next moment when nothing is running or queued.
    pub async fn idle(&self) {
        self.shared.idle().await;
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
        self.shared.shutdown(grace, None).await
    }

    /// As `shutdown`, but the grace also ends when `cut` fires.
    pub(crate) async fn shutdown_or(
        &self,
        grace: Duration,
        cut: Option<&CancellationToken>,
    ) -> Drained {
        self.shared.shutdown(grace, cut).await
    }

    /// Submits a pool's job.
    pub(crate) fn submit_to<F: Future<Output: Send> + Send + 'static>(
        &self,
        executor: Executor,
        future: F,
        setup: Setup,
        terms: &Terms,
    ) -> Task<F::Output> {
        self.shared
            .submit_to(executor, future, setup, never_fails, terms)
    }

    /// Plays the watchdog, for the loom models.
    #[cfg(weirgate_loom)]
    #[doc(hidden)]
    pub fn take_back_slots(&self) {
        self.shared.take_back_slots(Duration::ZERO);
    }

    /// The same for all clones of one limiter.
    pub(crate) fn identity(&self) -> usize {
        Arc::as_ptr(&self.shared).addr()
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
