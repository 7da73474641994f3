//! Keeps chains of jobs off the stack.
//!
//! Ending one job can end the next: its future may own the next one's task, and a runtime that has
//! shut down drops each worker as it is spawned. Past a small depth such steps wait in a list,
//! which the outermost step works off.

use std::cell::{Cell, RefCell};
use std::mem::ManuallyDrop;

use crate::error::Panic;
use crate::sync::per_thread;

const MAX_DEPTH: usize = 8;

type Step = Box<dyn FnOnce()>;

per_thread! {
    static DEPTH: Cell<usize> = Cell::new(0);
}
per_thread! {
    // Unallocated whenever a thread ends, so it needs no destructor.
    static BACKLOG: ManuallyDrop<RefCell<Vec<Step>>> = ManuallyDrop::new(RefCell::new(Vec::new()));
}

/// Runs `step` now, or else before the outermost step on this thread returns.
#[inline]
pub(super) fn run(step: impl FnOnce() + 'static) {
    if has_room() {
        run_now(|| Panic::contain(step));
    } else {
        BACKLOG.with(|backlog| backlog.borrow_mut().push(Box::new(step)));
    }
}

/// Whether a step may run now.
#[inline]
pub(crate) fn has_room() -> bool {
    DEPTH.with(Cell::get) < MAX_DEPTH
}

/// Runs a step that there is room for, and that does not unwind.
#[inline]
pub(super) fn run_now<R>(step: impl FnOnce() -> R) -> R {
    let depth = DEPTH.with(Cell::get);
    DEPTH.with(|cell| cell.set(depth + 1));
    let result = step();
    while depth == 0 && BACKLOG.with(|backlog| !backlog.borrow().is_empty()) {
        let steps = BACKLOG.with(|backlog| backlog.take());
        steps.into_iter().for_each(Panic::contain);
    }
    DEPTH.with(|cell| cell.set(depth));
    result
}
