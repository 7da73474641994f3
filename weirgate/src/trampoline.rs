//! Keeps chains of drops off the stack.
//!
//! Ending one job can end the next: its future may own the next one's task, its parent may have
//! waited only for it, and a runtime that has shut down drops each task as it is spawned. Past a
//! small depth such steps wait in a list, which the outermost step works off.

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
    static POSTPONED: ManuallyDrop<RefCell<Vec<Step>>> = ManuallyDrop::new(RefCell::new(Vec::new()));
}

/// Runs `step` now, or else before the outermost step on this thread returns.
pub(crate) fn run(step: impl FnOnce() + 'static) {
    let depth = DEPTH.with(Cell::get);
    if depth == MAX_DEPTH {
        return POSTPONED.with(|steps| steps.borrow_mut().push(Box::new(step)));
    }
    DEPTH.with(|cell| cell.set(depth + 1));
    Panic::contain(step);
    while depth == 0 && POSTPONED.with(|steps| !steps.borrow().is_empty()) {
        let steps = POSTPONED.with(|steps| steps.take());
        steps.into_iter().for_each(Panic::contain);
    }
    DEPTH.with(|cell| cell.set(depth));
}
