//! Takes the outcomes of a scope's children, and decides when one ends the scope.
//!
//! An error that does not reach the scope's result is logged, unless another child's success makes
//! up for it.

use std::any::type_name;
use std::mem;
use std::sync::Arc;

use super::outcome::Outcome;
use super::status::{ScopeNode, Status};
use crate::error::Panic;
use crate::owner::Site;
use crate::sync::Mutex;

/// Which outcome of a child ends the scope, besides a panic.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[allow(unnameable_types, reason = "only in hidden items of a sealed trait")]
pub enum Ends {
    OnError,
    OnValue,
    /// None does, not even a panic.
    Never,
}

#[derive(Debug)]
#[allow(unnameable_types, reason = "only in hidden items of a sealed trait")]
pub struct Verdict<P, E> {
    /// The outcome of the child that stopped the scope.
    pub(super) decisive: Option<Outcome<P, E>>,
    /// In fork order, where the rule wants them all.
    pub(super) outcomes: Vec<Outcome<P, E>>,
    pub(super) panic: Option<Panic>,
    pub(super) timed_out: bool,
    /// Where the children whose errors are kept here were started, and how many at each site.
    pub(super) failed_children: Vec<(Site, usize)>,
    pub(super) has_body_failed: bool,
}

impl<P, E> Default for Verdict<P, E> {
    fn default() -> Self {
        Self {
            decisive: None,
            outcomes: Vec::new(),
            panic: None,
            timed_out: false,
            failed_children: Vec::new(),
            has_body_failed: false,
        }
    }
}

impl<P, E> Verdict<P, E> {
    fn count_failure(&mut self, site: Site) {
        let known = self.failed_children.iter_mut().find(|it| it.0 == site);
        match known {
            Some((_, count)) => *count += 1,
            None => self.failed_children.push((site, 1)),
        }
    }

    /// Logs the errors that the result of the scope at `scope` will not hold.
    #[inline]
    pub(super) fn log_errors_left_out(&self, ends: Ends, scope: Site) {
        if self.panic.is_some() || (self.timed_out && ends != Ends::Never) {
            self.log_errors(scope);
        } else if self.has_body_failed && self.decisive.is_some() {
            log_dropped::<E>(scope, scope, 1);
        }
    }

    fn log_errors(&self, scope: Site) {
        let body = self.has_body_failed.then_some((scope, 1));
        for &(site, count) in self.failed_children.iter().chain(&body) {
            log_dropped::<E>(site, scope, count);
        }
    }
}

/// A scope puts no bound on its error, so only the type can be told.
#[cold]
fn log_dropped<E>(site: Site, scope: Site, count: usize) {
    let error_type = type_name::<E>();
    tracing::warn!(error_type, count, %site, %scope, "a scope dropped an error that it could not return");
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

    /// Takes the outcome of the child that was started at `site`.
    pub(super) fn report(&self, child: usize, site: Site, outcome: Outcome<P, E>) {
        let (status, is_error) = (self.status(), matches!(outcome, Outcome::Err(_)));
        match (self.ends, outcome) {
            // This is failed clean-up, which a winner does not make up for.
            (Ends::OnValue, Outcome::Err(_)) if status.has_grace && status.is_stopping() => {
                log_dropped::<E>(site, self.node.site, 1);
            }
            (Ends::Never, outcome) | (Ends::OnValue, outcome @ Outcome::Err(_)) => {
                let mut verdict = self.verdict.lock();
                if is_error {
                    verdict.count_failure(site);
                }
                // The places are gone if the scope has ended while a late child was being dropped.
                let unrecorded = match verdict.outcomes.get_mut(child) {
                    Some(place) => mem::replace(place, outcome),
                    None => outcome,
                };
                drop(verdict);
                if let Outcome::Panicked(panic) = unrecorded {
                    panic.log_at(self.node.site);
                }
            }
            (_, Outcome::Panicked(panic)) => self.report_panic(panic),
            (_, outcome) if status.stop() => {
                let mut verdict = self.verdict.lock();
                if is_error {
                    verdict.count_failure(site);
                }
                verdict.decisive = Some(outcome);
                drop(verdict);
                status.driver.wake_by_ref();
            }
            (_, Outcome::Err(_)) => log_dropped::<E>(site, self.node.site, 1),
            _ => {}
        }
    }

    /// Stops the scope for an error that the body's output holds.
    #[cold]
    pub(super) fn report_body_failure(&self) {
        self.verdict.lock().has_body_failed = true;
        self.status().stop();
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
        if !matches!(verdict.decisive, Some(Outcome::Ok(_))) {
            verdict.log_errors(self.node.site);
        }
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
