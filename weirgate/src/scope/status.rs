//! What a scope shares with its children: whether it goes on, and what admits them.
//!
//! 1. Whoever raises `STOPPING` decides the result, unless there is a panic. No child starts after.
//! 2. `ENDED` with no spawned child left means that no code of the scope can still be running.

use std::mem;
use std::sync::OnceLock;
use std::task::Waker;

use crate::context::Bounds;
use crate::limit::Limiter;
use crate::sync::{AtomicUsize, Gap, Mutex, Ordering};

const STOPPING: usize = 1;
const ENDED: usize = 2;
const ONE_SPAWNED: usize = 4;

#[repr(C)]
pub(super) struct Status {
    /// Keeps the `Arc`'s counts, which a spawner writes, away from what workers read.
    _gap: Gap,
    /// The flags, and the count of batches of spawned children that have not been dropped.
    state: AtomicUsize,
    pub(super) driver: Waker,
    pub(super) bounds: Option<Bounds>,
    pub(super) is_limited: bool,
    /// Made at the first spawn, unless there is a limit.
    limiter: OnceLock<Limiter>,
    /// Those who await a child's value or a turn that will never come.
    orphans: Mutex<Vec<Waker>>,
}

impl Status {
    pub(super) fn new(driver: Waker, bounds: Option<Bounds>, limit: Option<usize>) -> Self {
        let limiter = |limit| OnceLock::from(Limiter::new(limit, usize::MAX));
        Self {
            _gap: Gap::default(),
            state: AtomicUsize::new(0),
            driver,
            bounds,
            is_limited: limit.is_some(),
            limiter: limit.map(limiter).unwrap_or_default(),
            orphans: Mutex::default(),
        }
    }

    pub(super) fn id(&self) -> usize {
        std::ptr::from_ref(self).addr()
    }

    pub(super) fn limiter(&self) -> &Limiter {
        self.limiter.get_or_init(|| Limiter::new(usize::MAX, 0))
    }

    pub(super) fn abort_spawned(&self) {
        if let Some(limiter) = self.limiter.get() {
            limiter.abort_all();
        }
    }

    #[inline]
    pub(super) fn is_stopping(&self) -> bool {
        self.state.load(Ordering::Acquire) & STOPPING != 0
    }

    /// Whether the scope is stopping or has ended.
    #[inline]
    pub(super) fn is_decided(&self) -> bool {
        self.state.load(Ordering::Acquire) & (STOPPING | ENDED) != 0
    }

    #[inline]
    pub(super) fn has_ended(&self) -> bool {
        self.state.load(Ordering::Acquire) & !STOPPING == ENDED
    }

    #[inline]
    pub(super) fn has_spawned(&self) -> bool {
        self.state.load(Ordering::Acquire) >= ONE_SPAWNED
    }

    /// True for the one caller that stops the scope.
    pub(super) fn stop(&self) -> bool {
        self.state.fetch_or(STOPPING, Ordering::AcqRel) & STOPPING == 0
    }

    /// Ends a scope that has not been stopped, unless it has spawned children.
    pub(super) fn try_end(&self) -> bool {
        let state = &self.state;
        let ended = state.compare_exchange(0, ENDED, Ordering::AcqRel, Ordering::Acquire);
        ended.is_ok()
    }

    /// Ends a scope that has been stopped.
    pub(super) fn end(&self) {
        self.state.fetch_or(ENDED, Ordering::AcqRel);
        let orphans = mem::take(&mut *self.orphans.lock());
        orphans.into_iter().for_each(Waker::wake);
    }

    /// Has `waker` woken when the scope ends. False if nothing can still stop the one who waits.
    pub(super) fn adopt_orphan(&self, waker: &Waker) -> bool {
        let mut orphans = self.orphans.lock();
        if !orphans.last().is_some_and(|last| last.will_wake(waker)) {
            orphans.push(waker.clone());
        }
        !self.has_ended()
    }

    /// Counts a batch. False if the scope has ended.
    pub(super) fn add_spawned(&self) -> bool {
        let add = |state| (state & !STOPPING != ENDED).then_some(state + ONE_SPAWNED);
        let state = &self.state;
        let added = state.fetch_update(Ordering::AcqRel, Ordering::Acquire, add);
        added.is_ok()
    }

    pub(super) fn remove_spawned(&self) {
        match self.state.fetch_sub(ONE_SPAWNED, Ordering::AcqRel) - ONE_SPAWNED {
            ONE_SPAWNED.. => {}
            // The scope was dropped, and this child outlasted it.
            state if state & ENDED != 0 => self.end(),
            _ => self.driver.wake_by_ref(),
        }
    }
}
