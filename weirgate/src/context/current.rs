//! The context of the code that is running on this thread, and its capture for other work.

use std::cell::RefCell;
use std::mem::{self, ManuallyDrop};

use tracing::Span;

use super::{Bounds, Link};
use crate::sync::per_thread;

/// The context, less the span, which `tracing` keeps.
#[derive(Debug, Clone)]
pub(super) struct Ambient {
    pub(super) bounds: Bounds,
}

impl Ambient {
    const NONE: Self = Self {
        bounds: Bounds::NONE,
    };
}

per_thread! {
    // Empty whenever a thread ends, so it needs no destructor and stays usable from other ones.
    static AMBIENT: ManuallyDrop<RefCell<Ambient>> = ManuallyDrop::new(RefCell::new(Ambient::NONE));
}

#[inline]
pub(super) fn read<R>(f: impl FnOnce(&Ambient) -> R) -> R {
    AMBIENT.with(|ambient| f(&ambient.borrow()))
}

/// Runs `f` with `value` in place of one part of this thread's context.
#[inline]
pub(super) fn swapped<T, R>(
    part: impl Fn(&mut Ambient) -> &mut T,
    value: &mut T,
    f: impl FnOnce() -> R,
) -> R {
    struct Restore<F: FnMut()>(F);
    impl<F: FnMut()> Drop for Restore<F> {
        #[inline]
        fn drop(&mut self) {
            self.0();
        }
    }
    let mut swap = || AMBIENT.with(|ambient| mem::swap(part(&mut ambient.borrow_mut()), value));
    swap();
    let _restore = Restore(swap);
    f()
}

impl Bounds {
    #[inline]
    pub(crate) fn current() -> Self {
        read(|ambient| ambient.bounds.clone())
    }
}

/// A context captured for work that runs later or elsewhere.
#[derive(Debug, Clone)]
pub(crate) struct Context {
    span: Span,
    ambient: Ambient,
}

impl Context {
    pub(crate) const NONE: Self = Self {
        span: Span::none(),
        ambient: Ambient::NONE,
    };

    #[inline]
    pub(crate) fn current() -> Self {
        Self {
            span: Span::current(),
            ambient: read(Ambient::clone),
        }
    }

    /// Makes the bounds removable: they last until the link is cut.
    #[inline]
    pub(crate) fn link(&mut self) -> Option<Link> {
        self.ambient.bounds.link()
    }

    #[inline]
    pub(crate) fn enter<R>(&mut self, f: impl FnOnce() -> R) -> R {
        let _span = self.span.enter();
        swapped(|ambient| ambient, &mut self.ambient, f)
    }
}
