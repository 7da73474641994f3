//! Runs one step within its time, whatever its closer does.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use super::budget::{Allowance, CLEANUP};
use super::isolate::on_own_thread;
use super::unless::unless;
use super::{CloseError, CloseResult, Resource, Step, StepOutcome};
use crate::sync::Mutex;
use crate::{Drained, Panic, clock, owner};

type Closing = Pin<Box<dyn Future<Output = ()> + Send>>;

/// A registered closer. None of its code runs, its drop included, until the step polls it.
pub(super) struct Closer(Box<dyn FnOnce(Duration, Arc<Link>) -> Closing + Send>);

/// What a step shares with its closer's thread. Findings are noted as they are made, so that they
/// are reported even if the thread then gets stuck.
struct Link {
    cut: CancellationToken,
    outcome: Mutex<Option<StepOutcome>>,
    drained: Mutex<Option<Drained>>,
}

impl Closer {
    pub(super) fn of_resource(resource: impl Resource) -> Self {
        Self(Box::new(|grace, link| {
            Box::pin(async move {
                let result = resource.wind_down(grace, &link.cut).await;
                link.note_result(result.map(|drained| *link.drained.lock() = drained));
            })
        }))
    }

    pub(super) fn of_closure<Fut>(close: impl FnOnce() -> Fut + Send + 'static) -> Self
    where
        Fut: Future<Output: CloseResult> + Send,
    {
        Self(Box::new(|_grace, link| {
            Box::pin(async move {
                let closing = async { close().await.into_result() };
                let result = unless(link.cut.cancelled(), closing).await;
                link.note_result(result.unwrap_or(Ok(())));
            })
        }))
    }

    /// Closes the resource and fills in `step`. The closer is cut at its limit, or when `hurry`
    /// fires while it runs.
    pub(super) async fn run(self, step: &mut Step, time: Allowance, hurry: &CancellationToken) {
        let hurried = hurry.is_cancelled();
        let time = if hurried { time.hurried() } else { time };
        let link = Arc::new(Link {
            cut: CancellationToken::new(),
            outcome: Mutex::new(None),
            drained: Mutex::new(None),
        });
        let closing = noting_panic((self.0)(time.grace, Arc::clone(&link)), Arc::clone(&link));
        let mut closing = pin!(on_own_thread(owner::owned(closing).in_current_span()));

        // This stands if the runtime stops and drops us.
        step.outcome = StepOutcome::Interrupted;
        let start = Instant::now();
        let in_time = clock::until(clock::after(time.limit), closing.as_mut());
        let mut ended = if hurried {
            in_time.await
        } else {
            unless(hurry.cancelled(), in_time).await.flatten()
        };
        if ended.is_none() {
            if !hurry.is_cancelled() {
                step.outcome = StepOutcome::TimedOut;
            }
            link.cut.cancel();
            ended = clock::until(clock::after(CLEANUP), closing).await;
        }

        let noted = link.outcome.lock().take();
        match (noted, ended) {
            (_, Some(Err(no_thread))) => step.outcome = StepOutcome::of(Err(no_thread.into())),
            // The closer returned, but its drop or the work that it cancelled is stuck.
            (Some(StepOutcome::Closed), None) | (None, _) => {}
            (Some(outcome), _) => step.outcome = outcome,
        }
        step.drained = *link.drained.lock();
        step.elapsed = start.elapsed();
    }
}

impl Link {
    /// A closer that ends after the cut has not closed, even if it gives no error.
    fn note_result(&self, result: Result<(), CloseError>) {
        if result.is_err() || !self.cut.is_cancelled() {
            self.note(StepOutcome::of(result));
        }
    }

    /// Keeps the first fault.
    fn note(&self, outcome: StepOutcome) {
        let mut noted = self.outcome.lock();
        if matches!(*noted, None | Some(StepOutcome::Closed)) {
            *noted = Some(outcome);
        }
    }
}

async fn noting_panic(mut closing: Closing, link: Arc<Link>) {
    poll_fn(|cx| {
        Panic::catch(|| closing.as_mut().poll(cx)).unwrap_or_else(|panic| {
            link.note(StepOutcome::Panicked(panic));
            Poll::Ready(())
        })
    })
    .await;
}
