//! Locks, atomics and thread-locals: std's, or loom's when the models run.

use std::sync::{Arc, PoisonError};
use std::task::{Wake, Waker};

#[cfg(weirgate_loom)]
use loom::sync as imp;
#[cfg(not(weirgate_loom))]
use std::sync as imp;

pub(crate) use imp::MutexGuard;
pub(crate) use imp::atomic::{AtomicBool, AtomicU8, AtomicU64, AtomicUsize, Ordering};
use tokio::sync::Notify;

/// A cache line of padding. Unlike an alignment, it does not slow allocation down.
pub(crate) type Gap = [u64; 8];

/// A mutex without poisoning: the only user code that runs under our locks is a subject's `clone`.
#[derive(Debug, Default)]
pub(crate) struct Mutex<T>(imp::Mutex<T>);

impl<T> Mutex<T> {
    pub(crate) fn new(value: T) -> Self {
        Self(imp::Mutex::new(value))
    }

    #[inline]
    pub(crate) fn lock(&self) -> MutexGuard<'_, T> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn get_mut(&mut self) -> &mut T {
        self.0.get_mut().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Locks one of std's mutexes, with no poisoning. Statics need those, as loom's cannot be one.
#[inline]
pub(crate) fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Declares a thread-local with a constant initial value.
macro_rules! per_thread {
    ($(#[$doc:meta])* static $name:ident: $type:ty = $value:expr;) => {
        #[cfg(not(weirgate_loom))]
        std::thread_local!($(#[$doc])* static $name: $type = const { $value });
        #[cfg(weirgate_loom)]
        loom::thread_local!($(#[$doc])* static $name: $type = $value);
    };
}
pub(crate) use per_thread;

/// Stores the newest waker, and hands back the one it replaces to be dropped outside the lock.
#[must_use]
pub(crate) fn register(slot: &mut Option<Waker>, waker: &Waker) -> Option<Waker> {
    match slot {
        Some(current) if current.will_wake(waker) => None,
        _ => slot.replace(waker.clone()),
    }
}

/// Wakes the waker, if there is one.
#[inline]
pub(crate) fn wake(waker: Option<Waker>) {
    if let Some(waker) = waker {
        crate::error::Panic::contain(|| waker.wake());
    }
}

/// Lets any number of callers wait for something that keeps only one waker.
#[derive(Default)]
pub(crate) struct WakeAll(Notify);

impl WakeAll {
    /// Calls `poll` until it gives a value. No caller depends on another being polled.
    pub(crate) async fn until<T>(self: &Arc<Self>, mut poll: impl FnMut(&Waker) -> Option<T>) -> T {
        loop {
            let woken = self.0.notified();
            if let Some(value) = poll(&self.clone().into()) {
                return value;
            }
            woken.await;
        }
    }
}

impl Wake for WakeAll {
    fn wake(self: Arc<Self>) {
        self.0.notify_waiters();
    }
}

/// Calls its closure when it is dropped, in an unwind too.
pub(crate) struct OnDrop<F: FnMut()>(pub(crate) F);

impl<F: FnMut()> Drop for OnDrop<F> {
    #[inline(always)]
    fn drop(&mut self) {
        self.0();
    }
}
