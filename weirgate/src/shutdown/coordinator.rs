//! The course of a shutdown: the lame duck, the token, and the walk through the steps.
//!
//! 1. The order is: `stopping` fires, the lame duck passes, registration ends, the token fires, and
//!    the first step starts.
//! 2. Every `run` spawns a walker, so cancelling a caller stops nothing. Walkers take turns on
//!    `progress`: the first closes everything and the others find nothing left to do.
//! 3. A closer leaves the list before it starts. So if a walker's runtime stops, the next walker
//!    goes on from the following step, and nothing closes twice.

use std::sync::{Arc, OnceLock};
use std::time::Duration;
use std::{fmt, panic};

use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use super::budget::{Budget, Portion, nonzero_time};
use super::registry::{self, Entry, Registry};
use super::unless::unless;
use super::{CloseResult, Report, Resource, ShuttingDown};
use crate::clock;
use crate::sync::Mutex;

/// Closes a service's resources one at a time, newest first, within a time limit.
///
/// Register a dependency before its user, and the producers of work last. Clones share one
/// shutdown.
///
/// ```
/// use weirgate::{Limiter, Shutdown};
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), weirgate::ShuttingDown> {
/// let shutdown = Shutdown::new();
/// shutdown.on_close("database", || async { println!("closing the connections") })?;
/// let queries = Limiter::new(8, 64);
/// shutdown.register("queries", queries.clone())?;
///
/// let report = shutdown.run().await; // drains the queries, then closes the database
/// assert!(report.is_clean(), "{report}");
/// # Ok(())
/// # }
/// ```
#[derive(Clone)]
#[doc(alias = "ShutdownQueue")]
pub struct Shutdown {
    pub(super) shared: Arc<Shared>,
}

pub(super) struct Shared {
    budget: Budget,
    token: CancellationToken,
    /// Fires as the shutdown begins. It is the token's child, as a user may cancel that first.
    pub(super) stopping: CancellationToken,
    /// When the lame duck began, so that a walker that takes over does not start it again.
    began: OnceLock<Instant>,
    /// Fires to skip the waits.
    pub(super) hurry: CancellationToken,
    registry: Mutex<Registry>,
    progress: tokio::sync::Mutex<Report>,
}

impl Shutdown {
    pub(super) fn within(budget: Budget) -> Self {
        let token = CancellationToken::new();
        let shared = Arc::new(Shared {
            budget,
            stopping: token.child_token(),
            token,
            began: OnceLock::new(),
            hurry: CancellationToken::new(),
            registry: Mutex::new(Registry::default()),
            progress: tokio::sync::Mutex::new(Report {
                lame_duck: Duration::ZERO,
                steps: Vec::new(),
            }),
        });
        Self { shared }
    }

    /// The token that tells producers to stop. It fires after the
    /// [lame duck](super::ShutdownBuilder::lame_duck), and before anything closes.
    ///
    /// Cancelling it yourself starts a waiting `run_on_signal`, and skips the lame duck.
    pub fn token(&self) -> CancellationToken {
        self.shared.token.clone()
    }

    /// Whether the shutdown has begun: by a signal, by [`run`](Self::run) or by the token. Fail
    /// your readiness check on this, as it is true throughout the lame duck.
    pub fn is_stopping(&self) -> bool {
        self.shared.stopping.is_cancelled()
    }

    /// Adds an `Arc<impl Close>`, a [`Limiter`](crate::Limiter) or another [`Resource`], to close
    /// before everything that was added earlier.
    ///
    /// An object that is registered twice closes once, under its first name and in its first place.
    ///
    /// # Errors
    ///
    /// [`ShuttingDown`] once [`run`](Self::run) has fired the token.
    pub fn register<R: Resource>(
        &self,
        name: impl Into<String>,
        resource: R,
    ) -> Result<(), ShuttingDown> {
        let identity = Some(resource.identity());
        self.add(identity, Entry::of_resource(name.into(), None, resource))
    }

    /// As [`register`](Self::register), with `timeout` for this step in place of the shutdown's
    /// `step_timeout`. The total still holds.
    ///
    /// The time is kept back from the steps that run before this one, though they are always left
    /// half of the time for all the steps.
    ///
    /// # Errors
    ///
    /// As `register`.
    ///
    /// # Panics
    ///
    /// If `timeout` is zero.
    #[track_caller]
    pub fn register_with_timeout<R: Resource>(
        &self,
        name: impl Into<String>,
        timeout: Duration,
        resource: R,
    ) -> Result<(), ShuttingDown> {
        let own_time = Some(nonzero_time("timeout", timeout));
        let identity = Some(resource.identity());
        self.add(
            identity,
            Entry::of_resource(name.into(), own_time, resource),
        )
    }

    /// Adds a closure, to run before everything that was added earlier. Its future gives `()` or a
    /// `Result`.
    ///
    /// # Errors
    ///
    /// [`ShuttingDown`] once [`run`](Self::run) has fired the token. The closure is not called.
    pub fn on_close<F, Fut>(&self, name: impl Into<String>, close: F) -> Result<(), ShuttingDown>
    where
        F: FnOnce() -> Fut + Send + 'static,
        Fut: Future<Output: CloseResult> + Send,
    {
        self.add(None, Entry::of_closure(name.into(), None, close))
    }

    /// As [`on_close`](Self::on_close), with a time of its own as in
    /// [`register_with_timeout`](Self::register_with_timeout).
    ///
    /// # Errors
    ///
    /// As `on_close`.
    ///
    /// # Panics
    ///
    /// If `timeout` is zero.
    #[track_caller]
    pub fn on_close_with_timeout<F, Fut>(
        &self,
        name: impl Into<String>,
        timeout: Duration,
        close: F,
    ) -> Result<(), ShuttingDown>
    where
        F: FnOnce() -> Fut + Send + 'static,
        Fut: Future<Output: CloseResult> + Send,
    {
        let own_time = Some(nonzero_time("timeout", timeout));
        self.add(None, Entry::of_closure(name.into(), own_time, close))
    }

    fn add(&self, identity: Option<usize>, entry: Entry) -> Result<(), ShuttingDown> {
        registry::add(&self.shared.registry, identity, entry)
    }

    /// Waits out the lame duck, fires the token and closes everything. However often this is
    /// called, each of these happens once and each caller gets the report.
    ///
    /// A step that fails, panics, hangs or blocks its thread is reported, and the rest still run.
    /// Await this outside the work that it drains, or it waits for its own caller until the grace
    /// ends.
    ///
    /// # Panics
    ///
    /// Outside a Tokio runtime, or in one without timers.
    ///
    /// # Cancel safety
    ///
    /// Once this has been polled the shutdown goes on without its caller. If the runtime stops, a
    /// call on another runtime goes on from the next step.
    pub async fn run(&self) -> Report {
        self.shared.stopping.cancel();
        if self.shared.budget.lame_duck.is_zero() {
            self.shared.stop_producers();
        }
        let walker = tokio::spawn(Arc::clone(&self.shared).walk().in_current_span());
        // A walker is cancelled only when its runtime stops, which the report shows.
        if let Err(error) = walker.await
            && let Ok(payload) = error.try_into_panic()
        {
            panic::resume_unwind(payload);
        }

        let progress = self.shared.progress.lock().await;
        // The runtime may have stopped before the walker got this far.
        self.shared.stop_producers();
        let mut report = progress.clone();
        let registry = self.shared.registry.lock();
        let not_run = registry.waiting.iter().rev();
        report.steps.extend(not_run.map(|entry| entry.step.clone()));
        report
    }
}

impl Shared {
    async fn walk(self: Arc<Self>) {
        let mut report = self.progress.lock().await;
        if !self.token.is_cancelled() {
            report.lame_duck = self.wait_out_lame_duck().await;
        }
        self.stop_producers();

        let mut spent = report.elapsed();
        let mut portions = self.divide_time(spent);
        while let Some((Entry { step, closer, .. }, portion)) =
            self.take_newest().zip(portions.pop())
        {
            let time = portion.allow(spent);
            let index = report.steps.len();
            report.steps.push(step);
            let step = &mut report.steps[index];
            closer.run(step, time, &self.hurry).await;
            spent += step.elapsed;
            #[cfg(feature = "metrics")]
            crate::Panic::contain(|| super::meter::report(step));
            if !step.is_clean() {
                let (outcome, drained) = (&step.outcome, &step.drained);
                tracing::warn!(step = step.name, %outcome, ?drained, "unclean shutdown step");
            }
        }
    }

    /// Returns how long it lasted.
    async fn wait_out_lame_duck(&self) -> Duration {
        let length = self.budget.lame_duck;
        let began = *self.began.get_or_init(Instant::now);
        let end = clock::after(length.saturating_sub(began.elapsed()));
        let cut_short = unless(self.hurry.cancelled(), self.token.cancelled());
        clock::until(end, cut_short).await;
        began.elapsed().min(length)
    }

    fn stop_producers(&self) {
        self.registry.lock().closed = true;
        self.token.cancel();
    }

    fn divide_time(&self, spent: Duration) -> Vec<Portion> {
        let registry = self.registry.lock();
        let own_times = registry.waiting.iter().map(|entry| entry.own_time);
        self.budget.divide(spent, own_times)
    }

    fn take_newest(&self) -> Option<Entry> {
        self.registry.lock().waiting.pop()
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        while let Some(Entry { step, .. }) = self.take_newest() {
            tracing::warn!(step = step.name, "shutdown dropped before this step ran");
        }
    }
}

impl fmt::Debug for Shutdown {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Shutdown")
            .field("budget", &self.shared.budget)
            .field("stopping", &self.is_stopping())
            .finish_non_exhaustive()
    }
}
