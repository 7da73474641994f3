//! The fleet's public calls.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::CancellationToken;
use weirgate::shutdown::Resource;
use weirgate::{Admit, CloseError, Drained, Rejected, Stats, Terms};

use crate::member::LimitChange;
use crate::rate::Rates;
use crate::script::MOST_SLOTS;
use crate::shared::{Shared, lock};
use crate::{Acquire, ConnectError, FleetBuilder, FleetError, FleetPermit, FleetStatus, Revoked};

/// A limit that all processes with the same server and name share, with a bounded queue in each.
///
/// Clones are one member of the fleet. It leaves when it has been closed or dropped and its work has
/// ended. Members take fair turns, and one that cannot reach the server refuses work until it can.
///
/// Weights count across the fleet. Priorities and keys order the calls within this member.
#[derive(Clone)]
pub struct FleetLimiter(pub(crate) Arc<Handle>);

/// Held by every clone, wait and permit. Dropping it closes `changes`, which tells the member to leave.
pub(crate) struct Handle {
    pub(crate) shared: Arc<Shared>,
    pub(crate) changes: mpsc::Sender<LimitChange>,
    pub(crate) rates: Option<Arc<Rates>>,
}

impl FleetLimiter {
    /// Joins the fleet `name`, which runs `limit` calls at once. `queue` more may wait in this process.
    ///
    /// Any text is a valid name. The fleet's limit is the lowest that a live member was built with,
    /// unless [`set_limit`](Self::set_limit) overrides it. A server that has just started may
    /// have lost leases, so calls wait until it has been up for one lease.
    ///
    /// # Errors
    ///
    /// As for [`FleetBuilder::connect`].
    ///
    /// # Panics
    ///
    /// If `limit` is 0.
    #[track_caller]
    pub fn connect(
        url: impl AsRef<str>,
        name: impl Into<String>,
        limit: usize,
        queue: usize,
    ) -> impl Future<Output = Result<Self, ConnectError>> {
        Self::builder(name, limit, queue).connect(url)
    }

    /// As [`connect`](Self::connect), with options.
    ///
    /// # Panics
    ///
    /// If `limit` is 0.
    #[track_caller]
    pub fn builder(name: impl Into<String>, limit: usize, queue: usize) -> FleetBuilder {
        FleetBuilder::new(name.into(), limit, queue)
    }

    /// Waits for a slot, then runs `future` in the caller's task for as long as the lease lasts.
    ///
    /// # Errors
    ///
    /// [`FleetError::LeaseLost`] if `future` was dropped partway, and another [`FleetError`] if it
    /// was never polled.
    ///
    /// # Cancel safety
    ///
    /// Dropping the call drops `future` and frees its slot, or its place in the queue.
    #[track_caller]
    pub fn run<F: Future>(&self, future: F) -> impl Future<Output = Result<F::Output, FleetError>> {
        self.request().run(future)
    }

    /// As [`run`](Self::run), and counts an `Err` from `future` as a failure.
    #[track_caller]
    pub fn try_run<F: Future<Output = Result<T, E>>, T, E>(
        &self,
        future: F,
    ) -> impl Future<Output = Result<F::Output, FleetError>> {
        self.request().try_run(future)
    }

    /// Waits for a slot, which is held until the [`FleetPermit`] is dropped.
    ///
    /// # Errors
    ///
    /// [`FleetError`] says why there is no permit.
    ///
    /// # Cancel safety
    ///
    /// Dropping the call frees its place in the queue.
    #[track_caller]
    pub fn acquire(&self) -> Acquire {
        self.admit(Terms::new())
    }

    /// Overrides the limit for every member. After a cut, running work is left to end.
    ///
    /// The newest override holds for as long as any member lives, through restarts of the server and
    /// through deploys. A limit of 0 pauses the fleet: work queues up, and none starts.
    ///
    /// # Errors
    ///
    /// [`FleetError::Unavailable`] if the server did not confirm it, or this member has left.
    pub async fn set_limit(&self, limit: usize) -> Result<(), FleetError> {
        self.change_limit(Some(limit.min(MOST_SLOTS))).await
    }

    /// Ends the override of [`set_limit`](Self::set_limit), so that the members' own limits count again.
    ///
    /// # Errors
    ///
    /// As for `set_limit`.
    pub async fn reset_limit(&self) -> Result<(), FleetError> {
        self.change_limit(None).await
    }

    async fn change_limit(&self, limit: Option<usize>) -> Result<(), FleetError> {
        let (done, confirmed) = oneshot::channel();
        _ = self.0.changes.send(LimitChange { limit, done }).await;
        confirmed.await.map_err(|_| FleetError::Unavailable)
    }

    /// The work in this process, under the fleet's limit.
    ///
    /// `remaining_active` is the slots that this member holds and is not using.
    pub fn stats(&self) -> Stats {
        let mut stats = self.0.shared.local.stats();
        stats.limit = self.status().limit;
        stats.remaining_queue = self.0.shared.queue.saturating_sub(stats.queued);
        stats
    }

    /// The whole fleet, as of this member's last exchange with the server.
    pub fn status(&self) -> FleetStatus {
        *lock(&self.0.shared.status)
    }

    /// As [`Limiter::close`](weirgate::Limiter::close), for this member alone.
    pub fn close(&self) {
        self.0.shared.local.close();
        self.0.shared.wake.notify_one();
    }

    /// As [`Limiter::shutdown`](weirgate::Limiter::shutdown), and then hands this member's slots back.
    ///
    /// Work that is abandoned keeps its slot, and its lease, until it ends.
    pub async fn shutdown(&self, grace: Duration) -> Drained {
        let drained = self.0.shared.local.shutdown(grace).await;
        self.leave().await;
        drained
    }

    async fn leave(&self) {
        self.0.shared.wake.notify_one();
        if self.0.shared.local.stats().active == 0 {
            self.0.shared.left.cancelled().await;
        }
    }
}

impl Admit for FleetLimiter {
    type Permit = FleetPermit;
    type Error = FleetError;
    type Acquire = Acquire;
    type Revoked = Revoked;

    #[track_caller]
    fn admit(&self, terms: Terms) -> Acquire {
        Acquire::new(&self.0, terms)
    }

    fn is_outage(error: &FleetError) -> bool {
        !matches!(error, FleetError::Rejected(_))
    }

    fn rejected(error: &FleetError) -> Option<Rejected> {
        match error {
            FleetError::Rejected(reason) => Some(*reason),
            FleetError::Unavailable => Some(Rejected::Unavailable),
            FleetError::LeaseLost => None,
        }
    }

    fn ready_in(&self, terms: Terms) -> Duration {
        self.0.shared.local.ready_in(terms)
    }

    fn revoked(permit: &FleetPermit) -> Revoked {
        permit.revoked()
    }

    fn fail(permit: FleetPermit) {
        permit.fail();
    }

    fn abort(permit: FleetPermit) {
        permit.abort();
    }

    fn set_aside(permit: FleetPermit) -> weirgate::Place {
        weirgate::Limiter::set_aside(permit.local)
    }

    fn local_permit(permit: &mut FleetPermit) -> Option<&mut weirgate::Permit> {
        Some(&mut permit.local)
    }

    fn max_wait(&self) -> Option<Duration> {
        self.0.shared.local.max_wait()
    }

    fn stats(&self) -> Stats {
        Self::stats(self)
    }
}

impl Resource for FleetLimiter {
    fn identity(&self) -> usize {
        Arc::as_ptr(&self.0.shared).addr()
    }

    async fn wind_down(
        &self,
        grace: Duration,
        cut: &CancellationToken,
    ) -> Result<Option<Drained>, CloseError> {
        let drained = self.0.shared.local.wind_down(grace, cut).await;
        cut.run_until_cancelled(self.leave()).await;
        drained
    }
}

impl fmt::Debug for FleetLimiter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("FleetLimiter")
            .field("name", &self.0.shared.local.name())
            .field("status", &self.status())
            .finish()
    }
}
