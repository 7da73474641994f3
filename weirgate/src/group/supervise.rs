//! Work that is started again when it fails.

use std::fmt::Display;
use std::future::poll_fn;
use std::panic::Location;
use std::pin::pin;
use std::task::Poll;
use std::time::Duration;

use tokio::time::Instant;

use super::task_group::TaskGroup;
use crate::clock::{after, until};
use crate::context::{cancelled, is_cancelled};
use crate::delays::Delays;
use crate::error::Panic;
use crate::owner::owned;
use crate::task::Task;

/// A run that lasts this long resets the delays.
const HEALTHY: Duration = Duration::from_secs(60);

impl TaskGroup {
    /// Spawns `work`, and starts it again after each `Err` or panic, following `delays`.
    ///
    /// Each restart is logged through `tracing` under `name`, and waits until the failed run, and
    /// all that it cancelled, has been dropped. A run that lasts a minute goes back to the first of
    /// the delays. (Of delays that have been used, the first 1,024 are kept for that.)
    ///
    /// The task ends with the first `Ok`. It ends with the last failure once the delays have run out
    /// or the group's [`shutdown`](Self::shutdown) has begun, even in the middle of a delay. That
    /// failure counts and is logged as under [`try_spawn`](Self::try_spawn).
    ///
    /// ```
    /// use std::time::Duration;
    ///
    /// # async fn index() -> std::io::Result<()> { Ok(()) }
    /// # #[tokio::main(flavor = "current_thread")] async fn main() {
    /// let group = weirgate::TaskGroup::new();
    /// let delays = [1, 5, 30].map(Duration::from_secs);
    /// group.supervise("indexer", delays, index).detach();
    /// # }
    /// ```
    ///
    /// # Panics
    ///
    /// Outside a Tokio runtime, if the group has none of its own.
    #[track_caller]
    pub fn supervise<F, Fut, T, E>(
        &self,
        name: impl Into<String>,
        delays: impl IntoIterator<Item = Duration, IntoIter: Send + 'static>,
        work: F,
    ) -> Task<Result<T, E>>
    where
        F: FnMut() -> Fut + Send + 'static,
        Fut: Future<Output = Result<T, E>> + Send + 'static,
        T: Send + 'static,
        E: Display + Send + 'static,
    {
        let (name, site) = (name.into(), Location::caller());
        let mut work = Box::new(work);
        let mut delays = Delays::new(delays.into_iter());
        self.try_spawn(async move {
            loop {
                let started = Instant::now();
                let failure = match run_once(&mut *work).await {
                    Ok(Ok(value)) => return Ok(value),
                    Ok(Err(error)) => Ok(error),
                    Err(panic) => Err(panic),
                };
                if started.elapsed() >= HEALTHY {
                    delays.reset();
                }
                if let Some(delay) = delays.next().filter(|_| !is_cancelled()) {
                    let error = failure.as_ref().map_or_else(Panic::to_string, E::to_string);
                    tracing::warn!(name, error, ?delay, %site, "work failed, and will start again");
                    // With no delay, work that fails at once would never yield.
                    tokio::task::yield_now().await;
                    if until(after(delay), cancelled()).await.is_none() {
                        continue;
                    }
                }
                return Err(failure.unwrap_or_else(|panic| panic.resume()));
            }
        })
    }
}

async fn run_once<Fut: Future>(work: &mut impl FnMut() -> Fut) -> Result<Fut::Output, Panic> {
    let mut run = pin!(owned(async { Box::pin(work()).await }));
    poll_fn(|cx| match Panic::catch(|| run.as_mut().poll(cx)) {
        Ok(polled) => polled.map(Ok),
        Err(panic) => Poll::Ready(Err(panic)),
    })
    .await
}
