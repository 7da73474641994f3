//! Locks, atomics and thread-locals: std's, or loom's when the models run.

use std::sync::{PoisonError, TryLockError};
use std::task::Waker;

#[cfg(weirgate_loom)]
use loom::sync as imp;
#[cfg(not(weirgate_loom))]
use std::sync as imp;

pub(crate) use imp::MutexGuard;
pub(crate) use imp::atomic::{AtomicBool, AtomicU8, AtomicU64, AtomicUsize, Ordering};

/// A cache line of padding. Unlike an alignment, it does not slow allocation down.
pub(crate) type Gap = [u64; 8];

/// The spins between tries for a busy lock. Where cores share a cache, a brief one is enough.
const BRIEF_THEN_LONG: [u32; 6] = [1, 1, 2, 256, 256, 256];
const LONG: [u32; 3] = [256; 3];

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

    /// Locks a mutex that many threads take again and again.
    ///
    /// Handing the guarded cache lines to another core costs more than the work done under the
    /// lock. So a thread that finds it taken stays away for a few microseconds, without even
    /// reading it, and the holder gets a run of turns from its own cache.
    #[inline]
    pub(crate) fn lock_busy(&self) -> MutexGuard<'_, T> {
        self.lock_after(&BRIEF_THEN_LONG)
    }

    /// As `lock_busy`, where threads have so little to do between turns that sharing never pays.
    #[inline]
    pub(crate) fn lock_very_busy(&self) -> MutexGuard<'_, T> {
        self.lock_after(&LONG)
    }

    #[inline]
    fn lock_after(&self, pauses: &[u32]) -> MutexGuard<'_, T> {
        if cfg!(weirgate_loom) {
            return self.lock();
        }
        self.try_lock().unwrap_or_else(|| self.back_off(pauses))
    }

    #[inline]
    fn try_lock(&self) -> Option<MutexGuard<'_, T>> {
        match self.0.try_lock() {
            Ok(guard) => Some(guard),
            Err(TryLockError::Poisoned(poisoned)) => Some(poisoned.into_inner()),
            Err(TryLockError::WouldBlock) => None,
        }
    }

    #[cold]
    fn back_off(&self, pauses: &[u32]) -> MutexGuard<'_, T> {
        for &pauses in pauses {
            for _ in 0..pauses {
                std::hint::spin_loop();
            }
            if let Some(guard) = self.try_lock() {
                return guard;
            }
        }
        self.lock()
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
        crate::error::Panic::contain(|| waker.wake());
    }
}

/// Tells this thread from all others that are alive, for less than `thread::current` costs.
#[inline]
pub(crate) fn this_thread() -> usize {
    per_thread! {
        static MARK: u8 = 0;
    }
    MARK.with(|mark| std::ptr::from_ref(mark).addr())
}
