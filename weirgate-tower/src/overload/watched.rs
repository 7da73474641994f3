//! A value that is dropped on a signal, whether or not its owner is being polled.
//!
//! A server stops polling a body when its client stops reading, so the body itself could never
//! notice that its permit was revoked.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::Waker;

use tokio::task::JoinHandle;

pub(super) struct Watched<T> {
    shelf: Arc<Mutex<Shelf<T>>>,
    watcher: JoinHandle<()>,
}

struct Shelf<T> {
    /// The value and its owner's waker. `None` also while the owner is using the value.
    parked: Option<(T, Waker)>,
    has_fired: bool,
}

fn lock<T>(shelf: &Mutex<Shelf<T>>) -> MutexGuard<'_, Shelf<T>> {
    shelf.lock().unwrap_or_else(PoisonError::into_inner)
}

impl<T> Watched<T> {
    pub(super) fn new(signal: impl Future<Output = ()> + Send + 'static) -> Self
    where
        T: Send + 'static,
    {
        let shelf = Arc::new(Mutex::new(Shelf {
            parked: None,
            has_fired: false,
        }));
        let watched = shelf.clone();
        let watcher = tokio::spawn(async move {
            signal.await;
            let parked = {
                let mut shelf = lock(&watched);
                shelf.has_fired = true;
                shelf.parked.take()
            };
            if let Some((value, waker)) = parked {
                waker.wake();
                drop::<T>(value);
            }
        });
        Self { shelf, watcher }
    }

    /// The value, unless the signal has taken it.
    pub(super) fn take(&self) -> Option<T> {
        let parked = lock(&self.shelf).parked.take();
        parked.map(|(value, _)| value)
    }

    /// Leaves `value` where the signal can take it. `waker` is woken when it does.
    pub(super) fn park(&self, value: T, waker: &Waker) {
        let parked = (value, waker.clone());
        let mut shelf = lock(&self.shelf);
        if shelf.has_fired {
            drop(shelf);
            waker.wake_by_ref();
        } else {
            shelf.parked = Some(parked);
        }
    }
}

impl<T> Drop for Watched<T> {
    fn drop(&mut self) {
        self.watcher.abort();
        drop(self.take());
    }
}
