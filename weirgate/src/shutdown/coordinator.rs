//! The list of what to close, and the walk through it.
//!
//! 1. Registration ends before the token fires, and the token fires before the first step.
//! 2. Every `run` spawns a walker, so cancelling a caller stops nothing. Walkers take turns on
//!    `progress`: the first closes everything and the others find nothing left to do.
//! 3. A closer leaves the list before it starts. So if a walker's runtime stops, the next walker
//!    goes on from the following step, and nothing closes twice.

use std::collections::HashSet;
use std::sync::Arc;
use std::{error, fmt, panic};

use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use super::budget::Budget;
use super::step::Closer;
use super::{CloseResult, Report, Resource, Step};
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
pub struct Shutdown {
    pub(super) shared: Arc<Shared>,
}

pub(super) struct Shared {
    budget: Budget,
    pub(super) token: CancellationToken,
    /// Fires to skip the waits.
    pub(super) hurry: CancellationToken,
    registry: Mutex<Registry>,
    progress: tokio::sync::Mutex<Report>,
}

#[derive(Default)]
struct Registry {
    closed: bool,
    /// The steps that have not started, oldest first.
    waiting: Vec<(Step, Closer)>,
    identities: HashSet<usize>,
}

impl Shutdown {
    pub(super) fn within(budget: Budget) -> Self {
        let shared = Arc::new(Shared {
            budget,
            token: CancellationToken::new(),
            hurry: CancellationToken::new(),
            registry: Mutex::new(Registry::default()),
            progress: tokio::sync::Mutex::new(Report { steps: Vec::new() }),
        });
        Self { shared }
    }

    /// The token that tells producers to stop. It fires before anything closes.
    ///
    /// Cancelling it yourself starts a waiting `run_on_signal`.
    pub fn token(&self) -> CancellationToken {
        self.shared.token.clone()
    }

    /// Adds an `Arc<impl Close>`, a [`Limiter`](crate::Limiter) or another [`Resource`], to close
    /// before everything that was added earlier.
    ///
    /// An object that is registered twice closes once, under its first name and in its first place.
    ///
    /// # Errors
    ///
    /// [`ShuttingDown`] once [`run`](Self::run) has begun.
    pub fn register<R: Resource>(
        &self,
        name: impl Into<String>,
        resource: R,
    ) -> Result<(), ShuttingDown> {
        let step = Step::not_run(name.into(), R::IS_PRODUCER);
        let identity = Some(resource.identity());
        self.add(step, identity, Closer::of_resource(resource))
    }

    /// Adds a closure, to run before everything that was added earlier. Its future gives `()` or a
    /// `Result`.
    ///
    /// # Errors
    ///
    /// [`ShuttingDown`] once [`run`](Self::run) has begun. The closure is not called.
    pub fn on_close<F, Fut>(&self, name: impl Into<String>, close: F) -> Result<(), ShuttingDown>
    where
        F: FnOnce() -> Fut + Send + 'static,
        Fut: Future<Output: CloseResult> + Send,
    {
        let step = Step::not_run(name.into(), false);
        self.add(step, None, Closer::of_closure(close))
    }

    // A closer that is not kept drops after the guard, as parameters outlive locals.
    fn add(&self, step: Step, identity: Option<usize>, closer: Closer) -> Result<(), ShuttingDown> {
        let mut registry = self.shared.registry.lock();
        if registry.closed {
            return Err(ShuttingDown { name: step.name });
        }
        if identity.is_none_or(|identity| registry.identities.insert(identity)) {
            registry.waiting.push((step, closer));
        }
        Ok(())
    }

    /// Fires the token and closes everything. However often this is called, each resource closes
    /// once and each caller gets the report.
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
        self.shared.registry.lock().closed = true;
        self.shared.token.cancel();
        let walker = tokio::spawn(Arc::clone(&self.shared).walk().in_current_span());
        // A walker is cancelled only when its runtime stops, which the report shows.
        if let Err(error) = walker.await
            && let Ok(payload) = error.try_into_panic()
        {
            panic::resume_unwind(payload);
        }

        let progress = self.shared.progress.lock().await;
        let registry = self.shared.registry.lock();
        let not_run = registry.waiting.iter().rev().map(|(step, _)| step);
        let steps = progress.steps.iter().chain(not_run).cloned().collect();
        Report { steps }
    }
}

impl Shared {
    async fn walk(self: Arc<Self>) {
        let mut report = self.progress.lock().await;
        let mut spent = report.elapsed();
        while let Some(((step, closer), later)) = self.take_newest() {
            let steps = report.steps.len() + 1 + later;
            let time = self.budget.allow(spent, steps, later);
            let step = report.steps.push_mut(step);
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

    /// The next step, and how many come after it.
    fn take_newest(&self) -> Option<((Step, Closer), usize)> {
        let mut registry = self.registry.lock();
        Some((registry.waiting.pop()?, registry.waiting.len()))
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        while let Some(((step, _closer), _)) = self.take_newest() {
            tracing::warn!(step = step.name, "shutdown dropped before this step ran");
        }
    }
}

impl fmt::Debug for Shutdown {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let started = self.shared.registry.lock().closed;
        f.debug_struct("Shutdown")
            .field("budget", &self.shared.budget)
            .field("started", &started)
            .finish_non_exhaustive()
    }
}

/// A registration came after the shutdown had begun, so closing that resource is up to the caller.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ShuttingDown {
    name: String,
}

impl fmt::Display for ShuttingDown {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "cannot register {:?}: the shutdown has begun", self.name)
    }
}

impl error::Error for ShuttingDown {}
