//! Threads for work that blocks or computes, behind the same bounds as a limiter.

mod builder;
#[cfg(feature = "rayon")]
mod cpu;
mod request;
mod threads;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use tokio::runtime::Handle;
use tokio_util::sync::CancellationToken;

use crate::error::TaskError;
use crate::limit::{Limiter, Stats, Terms};
use crate::task::{Drained, Executor, Setup, Task, boxed_if_large};
use crate::watch::Site;
pub use builder::PoolBuilder;
pub use request::PoolRequest;
use threads::PoolThreads;

/// Threads for closures that block or compute, with a bounded queue in front of them.
///
/// The threads are the pool's own, so a full pool does not hold up `tokio::fs` or `spawn_blocking`.
/// A job sees its caller's [`context`](crate::context) and runtime handle. Clones share one pool,
/// and a pool that is dropped finishes the work it admitted.
///
/// ```
/// use weirgate::Pool;
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), weirgate::TaskError> {
/// let files = Pool::blocking(32, 1024);
/// let exists = files.run(|| std::path::Path::new("/no/such/file").exists()).await?;
/// assert!(!exists);
/// # Ok(()) }
/// ```
///
/// # Cancellation
///
/// A job that is cancelled in the queue never runs. A running closure cannot be stopped: it sees
/// [`context::is_cancelled`](crate::context::is_cancelled), holds its slot until it returns, and is
/// waited for only by [`shutdown`](Self::shutdown).
///
/// Tokio's paused clock does not wait for a pool's threads, so test pools on the real clock.
#[derive(Clone)]
pub struct Pool {
    jobs: Limiter,
    threads: Arc<PoolThreads>,
}

impl Pool {
    /// Hands `job` in when first polled, and waits for its value.
    ///
    /// As [`Limiter::run`] does, it stays pending while the deadline around it has passed.
    ///
    /// # Errors
    ///
    /// [`TaskError`] says whether the job was refused or panicked.
    ///
    /// # Cancel safety
    ///
    /// Dropping the call [cancels](Self#cancellation) the job.
    #[track_caller]
    pub fn run<F, T>(&self, job: F) -> impl Future<Output = Result<T, TaskError>> + Send
    where
        F: FnOnce() -> T + Send + 'static,
        T: Send + 'static,
    {
        self.request().run(job)
    }

    /// Admits or refuses `job` now. It runs while the [`Task`] is held or detached.
    ///
    /// # Panics
    ///
    /// Outside a Tokio runtime.
    #[track_caller]
    pub fn submit<F, T>(&self, job: F) -> Task<T>
    where
        F: FnOnce() -> T + Send + 'static,
        T: Send + 'static,
    {
        boxed_if_large!(F, job = Box::new(job), self.request().submit(job))
    }

    /// As `submit`, but with no context, and the job waits for room if the pool is full.
    pub(crate) fn submit_when_room(
        &self,
        site: Site,
        job: impl FnOnce() + Send + 'static,
    ) -> Task<()> {
        let mut setup = Setup::blocking(false);
        setup.site = site;
        self.start(job, setup, &Terms::new().wait_for_room())
    }

    #[track_caller]
    fn start<T: Send + 'static>(
        &self,
        job: impl FnOnce() -> T + Send + 'static,
        setup: Setup,
        terms: &Terms,
    ) -> Task<T> {
        let executor = Executor::Pool(Box::new((self.threads.clone(), Handle::current())));
        self.jobs
            .submit_to(executor, async move { job() }, setup, terms)
    }

    pub(crate) fn is_closed(&self) -> bool {
        self.stats().closed
    }

    /// One consistent snapshot of the pool. `limit` is its number of threads.
    pub fn stats(&self) -> Stats {
        self.jobs.stats()
    }

    /// Refuses new jobs and cancels queued ones, as [`Limiter::close`] does.
    pub fn close(&self) {
        self.jobs.close();
    }

    /// Drains the pool as [`Limiter::shutdown`] does, and then stops its threads.
    ///
    /// Jobs that are still running when the grace ends are told to stop and counted as `abandoned`.
    /// Each keeps its thread until it returns.
    pub async fn shutdown(&self, grace: Duration) -> Drained {
        self.shutdown_or(grace, None).await
    }

    /// As `shutdown`, but the grace also ends when `cut` fires.
    pub(crate) async fn shutdown_or(
        &self,
        grace: Duration,
        cut: Option<&CancellationToken>,
    ) -> Drained {
        let mut drained = self.jobs.shutdown_or(grace, cut).await;
        drained.abandoned += std::mem::take(&mut drained.aborted);
        self.threads.stop(grace, &drained, cut).await;
        drained
    }

    pub(crate) fn identity(&self) -> usize {
        self.jobs.identity()
    }
}

impl fmt::Debug for Pool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Pool")
            .field("stats", &self.stats())
            .finish()
    }
}
