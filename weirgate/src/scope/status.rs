//! What a scope shares with its children: whether it goes on, and what it has found.
//!
//! 1. Whoever raises `STOPPING` decides the result, unless there is a panic. No child starts after.
//! 2. `ENDED` with no spawned child left means that no code of the scope can still be running.

use std::mem;
use std::sync::{Arc, OnceLock};
use std::task::Waker;

use super::Outcome;
use crate::context::Bounds;
use crate::error::Panic;
use crate::limit::Limiter;
use crate::sync::{AtomicUsize, Mutex, Ordering};

const STOPPING: usize = 1;
const ENDED: usize = 2;
const ONE_SPAWNED: usize = 4;

/// The part that does not depend on the scope's types.
pub(super) struct Status {
    /// The flags, and the count of spawned children that have not been dropped.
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
        self.limiter.get().inspect(|limiter| limiter.abort_all());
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
        (self
            .state
            .compare_exchange(0, ENDED, Ordering::AcqRel, Ordering::Acquire))
        .is_ok()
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

    /// Counts a spawned child. False if the scope has ended.
    pub(super) fn add_spawned(&self) -> bool {
        let add = |state| (state & !STOPPING != ENDED).then_some(state + ONE_SPAWNED);
        (self
            .state
            .fetch_update(Ordering::AcqRel, Ordering::Acquire, add))
        .is_ok()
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

/// Which outcome of a child ends the scope, besides a panic.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Ends {
    OnError,
    OnValue,
    /// None does, not even a panic.
    Never,
}

#[derive(Debug)]
pub struct Verdict<P, E> {
    /// The outcome of the child that stopped the scope.
    pub(super) decisive: Option<Outcome<P, E>>,
    /// In fork order, where the rule wants them all.
    pub(super) outcomes: Vec<Outcome<P, E>>,
    pub(super) panic: Option<Panic>,
    pub(super) timed_out: bool,
}

impl<P, E> Default for Verdict<P, E> {
    fn default() -> Self {
        Self {
            decisive: None,
            outcomes: Vec::new(),
            panic: None,
            timed_out: false,
        }
    }
}

/// Takes the children's outcomes.
pub(super) struct Judge<P, E> {
    pub(super) status: Arc<Status>,
    pub(super) ends: Ends,
    pub(super) verdict: Mutex<Verdict<P, E>>,
}

impl<P, E> Judge<P, E> {
    /// Gives a new child its place in fork order.
    #[inline]
    pub(super) fn enrol(&self) -> usize {
        if self.ends == Ends::OnError {
            return 0;
        }
        let mut verdict = self.verdict.lock();
        verdict.outcomes.push(Outcome::Cancelled);
        verdict.outcomes.len() - 1
    }

    pub(super) fn report(&self, child: usize, outcome: Outcome<P, E>) {
        match (self.ends, outcome) {
            (Ends::Never, outcome) | (Ends::OnValue, outcome @ Outcome::Err(_)) => {
                // The places are gone if the scope has ended while a late child was being dropped.
                let unrecorded = match self.verdict.lock().outcomes.get_mut(child) {
                    Some(place) => mem::replace(place, outcome),
                    None => outcome,
                };
                if let Outcome::Panicked(panic) = unrecorded {
                    panic.log();
                }
            }
            (_, Outcome::Panicked(panic)) => self.report_panic(panic),
            (_, outcome) if self.status.stop() => {
                self.verdict.lock().decisive = Some(outcome);
                self.status.driver.wake_by_ref();
            }
            (_, Outcome::Err(_)) => tracing::debug!("a child failed after its scope was decided"),
            _ => {}
        }
    }

    /// Runs user code whose panic is the scope's.
    #[inline]
    pub(super) fn guard<R>(&self, f: impl FnOnce() -> R) -> Option<R> {
        Panic::catch(f)
            .map_err(|panic| self.report_panic(panic))
            .ok()
    }

    /// Stops the scope with a panic that resumes in its parent.
    #[cold]
    pub(super) fn report_panic(&self, panic: Panic) {
        let mut verdict = self.verdict.lock();
        let is_first = verdict.panic.is_none();
        verdict.panic.get_or_insert_with(|| panic.clone());
        drop(verdict);
        if !is_first {
            panic.log();
        }
        self.status.stop();
        self.status.driver.wake_by_ref();
    }
}

impl<P, E> Drop for Judge<P, E> {
    fn drop(&mut self) {
        // The scope was dropped, so its parent never saw these.
        let verdict = self.verdict.get_mut();
        verdict.panic.iter().for_each(Panic::log);
        for outcome in &verdict.outcomes {
            if let Outcome::Panicked(panic) = outcome {
                panic.log();
            }
        }
    }
}
