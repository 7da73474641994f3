//! The context of the code that is running on this thread.

use std::cell::RefCell;
use std::mem::{self, ManuallyDrop};
use std::sync::Weak;

use tokio::time::Instant;

use super::cancellation::Cancellation;
use super::value_set::Values;
use crate::sync::{OnDrop, per_thread};

/// The context, less the span, which `tracing` keeps.
#[derive(Debug)]
pub(super) struct Ambient {
    pub(super) values: Values,
    pub(super) ancestry: Option<Ancestry>,
    pub(super) cancellation: Option<Cancellation>,
    /// The deadline of the innermost timeout, until other work needs it in `cancellation`.
    pub(super) unshared_deadline: Option<Instant>,
}

impl Ambient {
    pub(super) const NONE: Self = Self {
        values: None,
        ancestry: None,
        cancellation: None,
        unshared_deadline: None,
    };

    #[inline]
    pub(super) fn has_data(&self) -> bool {
        self.values.is_some() || self.ancestry.is_some()
    }

    /// The whole of the deadline and the signal, in a form that other work can keep.
    #[inline]
    pub(super) fn share(&mut self) -> &mut Option<Cancellation> {
        if let deadline @ Some(_) = self.unshared_deadline.take() {
            self.cancellation = Some(Cancellation::new(self.cancellation.take(), deadline));
        }
        &mut self.cancellation
    }
}

per_thread! {
    // Empty whenever a thread ends, so it needs no destructor and stays usable from other ones.
    static AMBIENT: ManuallyDrop<RefCell<Ambient>> = ManuallyDrop::new(RefCell::new(Ambient::NONE));
}

/// `f` must run no user code.
#[inline(always)]
pub(super) fn with<R>(f: impl FnOnce(&mut Ambient) -> R) -> R {
    // Unlike `with`, this is always inlined.
    let result = AMBIENT.try_with(|ambient| f(&mut ambient.borrow_mut()));
    result.expect("it has no destructor")
}

/// Runs `f` with `value` in place of one part of this thread's context.
#[inline]
pub(super) fn swapped<T, R>(
    part: impl Fn(&mut Ambient) -> &mut T,
    value: &mut T,
    f: impl FnOnce() -> R,
) -> R {
    let mut swap = || with(|ambient| mem::swap(part(ambient), value));
    swap();
    let _restore = OnDrop(swap);
    f()
}

impl Cancellation {
    #[inline]
    pub(crate) fn current() -> Option<Self> {
        with(|ambient| ambient.share().clone())
    }
}

/// The children of limited scopes that work is beneath, innermost first. They lend it their slots.
#[derive(Debug, Clone)]
pub(crate) struct Ancestry {
    pub(crate) scope: u64,
    pub(crate) child: u64,
    /// Kept alive by `scope`, so that work which starts its own successor makes no endless chain.
    pub(crate) outer: Weak<Self>,
}

impl Ancestry {
    pub(crate) fn current() -> Option<Self> {
        with(|ambient| ambient.ancestry.clone())
    }

    /// The child of `scope` that the running code is beneath.
    #[inline]
    pub(crate) fn child_of(scope: u64) -> Option<u64> {
        with(|ambient| {
            let own = ambient.ancestry.as_ref()?;
            if own.scope == scope {
                return Some(own.child);
            }
            let mut outer = std::iter::successors(own.outer.upgrade(), |it| it.outer.upgrade());
            outer.find(|it| it.scope == scope).map(|it| it.child)
        })
    }

    #[inline]
    pub(crate) fn enter<R>(self, f: impl FnOnce() -> R) -> R {
        swapped(|ambient| &mut ambient.ancestry, &mut Some(self), f)
    }
}
