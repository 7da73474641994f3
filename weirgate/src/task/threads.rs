//! A runtime that belongs to a group or a pool, and stops with it.

use std::thread;
use std::time::Duration;

use tokio::runtime::{Handle, Runtime};
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;

use super::{Drained, SETTLE};
use crate::sync::Mutex;

#[derive(Debug)]
pub(crate) struct OwnedRuntime {
    pub(crate) handle: Handle,
    runtime: Mutex<Option<Runtime>>,
}

impl OwnedRuntime {
    pub(crate) fn new(runtime: Runtime) -> Self {
        Self {
            handle: runtime.handle().clone(),
            runtime: Mutex::new(Some(runtime)),
        }
    }

    /// Stops the threads once their work is `drained`, and joins them within what is left of `grace`.
    pub(crate) async fn stop(
        &self,
        grace: Duration,
        drained: &Drained,
        cut: Option<&CancellationToken>,
    ) {
        let Some(runtime) = self.runtime.lock().take() else {
            return;
        };
        let limit = grace.saturating_sub(drained.drain_time).max(SETTLE / 2);
        let (stopped, wait) = oneshot::channel::<()>();
        // Joining blocks, and `spawn_blocking` would leave a thread of its own behind.
        let joiner = thread::spawn(move || {
            runtime.shutdown_timeout(limit);
            drop(stopped);
        });
        let is_joined = match cut {
            Some(cut) => cut.run_until_cancelled(wait).await.is_some(),
            None => wait.await.is_err(),
        };
        if is_joined {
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
