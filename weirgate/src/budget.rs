//! Yielding to other tasks from steps that take only nanoseconds.

use std::cell::Cell;
use std::task::{Context, Poll};

use tokio::task::coop;

use crate::sync::per_thread;

/// Asking Tokio costs as much as such a step, so this many share one unit of the task's budget.
const STEPS_PER_UNIT: u8 = 4;

per_thread! {
    static PREPAID: Cell<u8> = Cell::new(0);
}

/// Call before each step. `Pending` means that the task has to yield.
#[inline]
pub(crate) fn poll_step(cx: &mut Context<'_>) -> Poll<()> {
    match PREPAID.with(Cell::get).checked_sub(1) {
        Some(left) => PREPAID.with(|prepaid| prepaid.set(left)),
        None => return pay(cx),
    }
    Poll::Ready(())
}

/// Call if the step then has to wait, so that many waits cannot starve a step that is ready.
#[inline]
pub(crate) fn refund_step() {
    PREPAID.with(|prepaid| prepaid.set(prepaid.get().saturating_add(1)));
}

fn pay(cx: &mut Context<'_>) -> Poll<()> {
    coop::poll_proceed(cx).map(|unit| {
        unit.made_progress();
        PREPAID.with(|prepaid| prepaid.set(STEPS_PER_UNIT - 1));
    })
}
