//! Waiting on a plain thread.

use std::sync::Arc;
use std::task::{Wake, Waker};
use std::thread::{self, Thread};

use tokio::time::Instant;

/// Panics where blocking would stall a runtime.
#[track_caller]
pub(crate) fn forbid_in_async() {
    // Only Tokio can tell async code from `spawn_blocking` and `block_in_place`. Its panic says why.
    drop(tokio::sync::Mutex::new(()).blocking_lock());
}

/// Unparks the thread that made it.
pub(crate) struct Parker(Thread);

impl Parker {
    pub(crate) fn waker() -> Waker {
        Arc::new(Self(thread::current())).into()
    }

    /// Sleeps until a wake or `deadline`, or for less.
    pub(crate) fn park(deadline: Option<Instant>) {
        match deadline {
            Some(deadline) => thread::park_timeout(deadline - Instant::now()),
            None => thread::park(),
        }
    }
}

impl Wake for Parker {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}
