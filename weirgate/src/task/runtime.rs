//! A runtime that belongs to a group or a pool, and stops with it.

use std::thread;
use std::time::Duration;

use tokio::runtime::{Handle, Runtime};
use tokio_util::sync::CancellationToken;

use super::drained::{Drained, SETTLE, until_cut};
use crate::clock::after;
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
            until_cut(after(limit), cut, self.stopped.cancelled()).await;
            return;
        };
        let stopped = self.stopped.clone().drop_guard();
        // Joining blocks, and `spawn_blocking` would leave a thread of its own behind.
        let joiner = thread::spawn(move || {
            runtime.shutdown_timeout(limit);
            drop(stopped);
        });
        until_cut(None, cut, self.stopped.cancelled()).await;
        if self.stopped.is_cancelled() {
            _ = joiner.join();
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
