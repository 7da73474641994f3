//! Locks, atomics and thread-locals: std's, or loom's when the models run.

use std::sync::PoisonError;
use std::task::Waker;

#[cfg(weirgate_loom)]
use loom::sync as imp;
#[cfg(not(weirgate_loom))]
use std::sync as imp;

pub(crate) use imp::MutexGuard;
pub(crate) use imp::atomic::{AtomicU8, AtomicU64, AtomicUsize, Ordering};

/// A mutex without poisoning: no user code runs under our locks.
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
        waker.wake();
    }
}
