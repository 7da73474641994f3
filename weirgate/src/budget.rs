//! Spending Tokio's budget, so that a loop over ready work yields to other tasks.

use std::pin::pin;
use std::task::{Context, Poll, Waker};

use tokio::task::coop;

/// Asking Tokio costs as much as a step of a few nanoseconds, so this many share one unit.
pub(crate) const STEPS_PER_UNIT: u8 = 4;

/// Spends one unit of the task's budget. `Pending` means that the task has to yield.
#[inline]
pub(crate) fn poll_step(cx: &mut Context<'_>) -> Poll<()> {
    coop::poll_proceed(cx).map(|unit| unit.made_progress())
}

/// As [`poll_step`], but safe under a lock, as it calls no waker. If false, call [`yield_now`].
#[inline]
pub(crate) fn try_step() -> bool {
    poll_step(&mut Context::from_waker(Waker::noop())).is_ready()
}

/// Has the task polled again once the others that are ready have run.
#[cold]
pub(crate) fn yield_now<T>(cx: &mut Context<'_>) -> Poll<T> {
    _ = pin!(tokio::task::yield_now()).poll(cx);
    Poll::Pending
}

/// Yields if the task has no budget left, as a channel would then hide its items. Spends none.
#[inline]
pub(crate) fn poll_remaining(cx: &mut Context<'_>) -> Poll<()> {
    if coop::has_budget_remaining() {
        return Poll::Ready(());
    }
    yield_now(cx)
}

/// Spends one unit for every [`STEPS_PER_UNIT`] steps of its owner.
///
/// The first step pays, so a loop over short-lived owners yields too.
#[derive(Debug, Default)]
pub(crate) struct Steps {
    prepaid: u8,
}

impl Steps {
    /// Call before each step. `Pending` means that the task has to yield.
    #[inline]
    pub(crate) fn poll_step(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        if self.try_step() {
            return Poll::Ready(());
        }
        yield_now(cx)
    }

    /// As [`try_step`], for one step.
    #[inline]
    pub(crate) fn try_step(&mut self) -> bool {
        match self.prepaid {
            0 if !try_step() => return false,
            0 => self.prepaid = STEPS_PER_UNIT - 1,
            _ => self.prepaid -= 1,
        }
        true
    }
}
