//! A value that is dropped on a signal, whether or not its owner is being polled.
//!
//! A server stops polling a body when its client stops reading, perhaps before the first frame, so
//! the body itself could never notice that it is to be cut. A task watches for it. Most bodies
//! of a known length end in the poll that made them, so theirs is spawned only if they outlast it.

use std::mem;
use std::pin::pin;
use std::sync::{Arc, Mutex, MutexGuard};
use std::task::{Context, Wake, Waker};

use tokio::runtime::Handle;
use tokio::task::{JoinHandle, yield_now};

use super::error::Cut;
use crate::lock;

pub(super) trait Signal:
    IntoFuture<Output = Cut, IntoFuture: Send> + Send + 'static
{
}

impl<S: IntoFuture<Output = Cut, IntoFuture: Send> + Send + 'static> Signal for S {}

pub(super) struct Watched<T, S>(Arc<Shared<T, S>>);

struct Shared<T, S>(Mutex<State<T, S>>);

struct State<T, S> {
    /// The value and its owner's waker. `None` also while the owner is using the value.
    parked: Option<(T, Waker)>,
    /// Here until a watcher takes it.
    signal: Option<S>,
    watcher: Option<JoinHandle<()>>,
    /// Set when the signal has fired, or the owner has gone.
    cut: Option<Cut>,
}

impl<T: Send + 'static, S: Signal> Watched<T, S> {
    pub(super) fn new(value: T, signal: S, is_brief: bool) -> Self {
        let shared = Arc::new(Shared(Mutex::new(State {
            parked: Some((value, Waker::noop().clone())),
            signal: Some(signal),
            watcher: None,
            cut: None,
        })));
        if is_brief {
            // Tokio wakes whoever polls this once the thread has a pause in its other work.
            let start_watcher = Waker::from(shared.clone());
            _ = pin!(yield_now()).poll(&mut Context::from_waker(&start_watcher));
        } else {
            shared.start_watcher();
        }
        Self(shared)
    }

    /// The value, unless the signal has taken it.
    pub(super) fn take(&self) -> Result<T, Cut> {
        let mut state = self.0.lock();
        let (parked, cut) = (state.parked.take(), state.cut);
        drop(state);
        // With neither, the owner has lost the value in a panic.
        Ok(parked.ok_or(cut.unwrap_or(Cut::Revoked))?.0)
    }

    /// Leaves `value` where the signal can take it. `waker` is woken when it does.
    pub(super) fn park(&self, value: T, waker: &Waker) {
        let parked = (value, waker.clone());
        let mut state = self.0.lock();
        if state.cut.is_some() {
            drop(state);
            waker.wake_by_ref();
        } else {
            state.parked = Some(parked);
            let is_unwatched = state.signal.is_some();
            drop(state);
            if is_unwatched {
                self.0.start_watcher();
            }
        }
    }
}

impl<T, S> Drop for Watched<T, S> {
    fn drop(&mut self) {
        if let Some(watcher) = self.0.clear(Cut::Revoked).watcher {
            watcher.abort();
        }
    }
}

impl<T, S> Shared<T, S> {
    fn lock(&self) -> MutexGuard<'_, State<T, S>> {
        lock(&self.0)
    }

    /// Takes everything, for the caller to drop outside the lock.
    fn clear(&self, cut: Cut) -> State<T, S> {
        let nothing = State {
            parked: None,
            signal: None,
            watcher: None,
            cut: Some(cut),
        };
        mem::replace(&mut self.lock(), nothing)
    }
}

impl<T: Send + 'static, S: Signal> Wake for Shared<T, S> {
    fn wake(self: Arc<Self>) {
        self.start_watcher();
    }
}

impl<T: Send + 'static, S: Signal> Shared<T, S> {
    /// Does nothing if there is one, or if the owner has gone.
    fn start_watcher(self: &Arc<Self>) {
        let Some(signal) = self.lock().signal.take() else {
            return;
        };
        let Ok(runtime) = Handle::try_current() else {
            return;
        };
        let shared = self.clone();
        let watcher = runtime.spawn(async move {
            let cut = signal.await;
            if let Some((_value, owner)) = shared.clear(cut).parked {
                owner.wake();
            }
        });
        let mut state = self.lock();
        if state.cut.is_some() {
            drop(state);
            watcher.abort();
        } else {
            state.watcher = Some(watcher);
        }
    }
}
