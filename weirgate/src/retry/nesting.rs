//! Keeps retries and hedges that nest on one budget from each earning for the same call.
//!
//! 1. A try that has been counted, as earned or as paid for, has a mark for its budget in its context.
//! 2. The first call beneath it on that budget takes the mark, earns nothing, and marks its own tries.
//!    Later ones are separate calls, and earn. So a fan-out, or work that outlives the try, keeps earning.
//! 3. An extra try repeats all that is beneath it, so it renews the marks of the other budgets too.
//! 4. A full budget earns nothing, so its first tries need no mark, and allocate nothing.

use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use super::RetryBudget;
use crate::context;
use crate::sync::{AtomicBool, Ordering};

struct Mark {
    budget: RetryBudget,
    is_taken: AtomicBool,
}

impl Mark {
    fn new(budget: &RetryBudget) -> Arc<Self> {
        Arc::new(Self {
            budget: budget.clone(),
            is_taken: AtomicBool::new(false),
        })
    }
}

/// The marks of one try, at most one for each budget. The default leaves the context as it is.
#[derive(Clone, Default)]
pub(super) struct Marks(Option<Arc<[Arc<Mark>]>>);

impl Marks {
    /// Earns a first try's share, unless a try around this one stands for it.
    #[inline]
    pub(super) fn first_try(budget: &RetryBudget) -> Self {
        if !budget.can_earn() {
            budget.refresh_meter();
            return Self::default();
        }
        let outer = context::get::<Self>().unwrap_or_default();
        let own = outer.iter().find(|mark| mark.budget.is(budget));
        if own.is_none_or(|mark| mark.is_taken.swap(true, Ordering::Relaxed)) {
            budget.count_first_try();
        }
        outer.with(budget, Arc::clone)
    }

    /// For a retry or a hedge's second try, which has been paid for.
    pub(super) fn extra_try(budget: &RetryBudget) -> Self {
        let outer = context::get::<Self>().unwrap_or_default();
        outer.with(budget, |mark| Mark::new(&mark.budget))
    }

    /// Runs `f` with these marks in the context. A try's closure needs them as well as its future,
    /// since it may submit work.
    #[inline]
    pub(super) fn enter<R>(&self, f: impl FnOnce() -> R) -> R {
        if self.0.is_none() {
            return f();
        }
        let marked = pin!(context::with_value(self.clone(), async { f() }));
        match marked.poll(&mut Context::from_waker(Waker::noop())) {
            Poll::Ready(output) => output,
            Poll::Pending => unreachable!("the block awaits nothing"),
        }
    }

    /// A new mark for `budget`, beside what `inherit` makes of those for other budgets.
    fn with(&self, budget: &RetryBudget, inherit: fn(&Arc<Mark>) -> Arc<Mark>) -> Self {
        let others = self.iter().filter(|mark| !mark.budget.is(budget));
        Self(Some(
            others.map(inherit).chain([Mark::new(budget)]).collect(),
        ))
    }

    fn iter(&self) -> impl Iterator<Item = &Arc<Mark>> {
        self.0.as_deref().into_iter().flatten()
    }
}
