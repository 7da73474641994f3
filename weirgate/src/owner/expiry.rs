//! Whether the work that is being dropped on this thread is so because a deadline has passed.
//!
//! A breaker counts that as a failure. A task that is stopped meanwhile is dropped in the same way.

use std::cell::Cell;

use crate::sync::{OnDrop, per_thread};

per_thread! {
    static IS_EXPIRING: Cell<bool> = Cell::new(false);
}

/// Runs `drop_work`, for a deadline if `is_late`.
#[inline(always)]
pub(crate) fn expiring<R>(is_late: bool, drop_work: impl FnOnce() -> R) -> R {
    let outer = is_late.then(|| IS_EXPIRING.with(|it| it.replace(true)));
    let _restore = OnDrop(|| _ = outer.map(|outer| IS_EXPIRING.with(|it| it.set(outer))));
    drop_work()
}

#[inline]
pub(crate) fn is_expiring() -> bool {
    IS_EXPIRING.with(Cell::get)
}
