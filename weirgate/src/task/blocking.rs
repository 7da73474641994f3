//! Waiting on a plain thread.

use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};
use std::thread::{self, Thread};

use tokio::runtime::Handle;
use tokio::task;
use tokio::time::Instant;

/// Panics where blocking would stall a runtime.
#[track_caller]
pub(crate) fn forbid_in_async() {
    // Async code always has a runtime. Asking for the task first spares a clone of the handle.
    if task::try_id().is_none() && Handle::try_current().is_err() {
        return;
    }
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

/// Polls `future` on this thread until it ends.
pub(super) fn block_on<F: Future>(future: F) -> F::Output {
    let mut future = pin!(future);
    let waker = Parker::waker();
    loop {
        match future.as_mut().poll(&mut Context::from_waker(&waker)) {
            Poll::Ready(output) => return output,
            Poll::Pending => Parker::park(None),
        }
    }
}
