//! Takes the outcomes of a scope's children, and decides when one ends the scope.

use std::mem;
use std::sync::Arc;

use super::outcome::Outcome;
use super::status::{ScopeNode, Status};
use crate::error::Panic;
use crate::sync::Mutex;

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

pub(super) struct Collector<P, E> {
    pub(super) node: Arc<ScopeNode>,
    pub(super) ends: Ends,
    pub(super) verdict: Mutex<Verdict<P, E>>,
}

impl<P, E> Collector<P, E> {
    #[inline]
    pub(super) fn status(&self) -> &Status {
        &self.node.data
    }

    /// Gives a new child its place in fork order.
    #[inline]
    pub(super) fn add_child(&self) -> usize {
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
                    panic.log_at(self.node.site);
                }
            }
            (_, Outcome::Panicked(panic)) => self.report_panic(panic),
            (_, outcome) if self.status().stop() => {
                self.verdict.lock().decisive = Some(outcome);
                self.status().driver.wake_by_ref();
            }
            (_, Outcome::Err(_)) => {
                tracing::debug!(site = %self.node.site, "a child failed after its scope was decided");
            }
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
            panic.log_at(self.node.site);
        }
        self.status().stop();
        self.status().driver.wake_by_ref();
    }
}

impl<P, E> Drop for Collector<P, E> {
    fn drop(&mut self) {
        // The scope was dropped, so its parent never saw these.
        let verdict = self.verdict.get_mut();
        if let Some(panic) = &verdict.panic {
            panic.log_at(self.node.site);
        }
        for outcome in &verdict.outcomes {
            if let Outcome::Panicked(panic) = outcome {
                panic.log_at(self.node.site);
            }
        }
    }
}
