//! A runtime that belongs to a group or a pool, and stops with it.

use std::thread;
use std::time::Duration;

use tokio::runtime::{Handle, Runtime};
use tokio_util::sync::CancellationToken;

use super::{Drained, SETTLE};
use crate::clock::{after, until};
use crate::sync::Mutex;

#[derive(Debug)]
pub(crate) struct OwnedRuntime {
    pub(crate) handle: Handle,
    runtime: Mutex<Option<Runtime>>,
    stopped: CancellationToken,
}

impl OwnedRuntime {
    pub(crate) fn new(runtime: Runtime) -> Self {
        Self {
            handle: runtime.handle().clone(),
            runtime: Mutex::new(Some(runtime)),
            stopped: CancellationToken::new(),
        }
    }

    /// Stops the threads once their work is `drained`, and joins them within what is left of `grace`.
    pub(crate) async fn stop(
        &self,
        grace: Duration,
        drained: &Drained,
        cut: Option<&CancellationToken>,
    ) {
        let limit = grace.saturating_sub(drained.drain_time).max(SETTLE / 2);
        let Some(runtime) = self.runtime.lock().take() else {
            // Another shutdown is joining them, perhaps with a longer grace.
            until(after(limit), self.stopped_or(cut)).await;
            return;
        };
        let stopped = self.stopped.clone().drop_guard();
        // Joining blocks, and `spawn_blocking` would leave a thread of its own behind.
        let joiner = thread::spawn(move || {
            runtime.shutdown_timeout(limit);
            drop(stopped);
        });
        self.stopped_or(cut).await;
        if self.stopped.is_cancelled() {
            _ = joiner.join();
        }
    }

    async fn stopped_or(&self, cut: Option<&CancellationToken>) {
        match cut {
            Some(cut) => _ = cut.run_until_cancelled(self.stopped.cancelled()).await,
            None => self.stopped.cancelled().await,
        }
    }
}

impl Drop for OwnedRuntime {
    fn drop(&mut self) {
        // A runtime's own drop blocks, and so panics in async code.
        if let Some(runtime) = self.runtime.lock().take() {
            runtime.shutdown_background();
        }
    }
}
