//! The context of the code that is running on this thread, and its capture for other work.

use std::cell::RefCell;
use std::mem::{self, ManuallyDrop};

use tracing::Span;
use tracing::level_filters::LevelFilter;

use super::values::Values;
use super::{Bounds, Link, Signal};
use crate::sync::per_thread;

/// The context, less the span, which `tracing` keeps.
#[derive(Debug, Clone)]
pub(super) struct Ambient {
    pub(super) values: Values,
    pub(super) bounds: Bounds,
}

impl Ambient {
    const NONE: Self = Self {
        values: None,
        bounds: Bounds::NONE,
    };

    #[inline]
    fn is_none(&self) -> bool {
        self.values.is_none() && self.bounds.is_none()
    }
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
    /// Runs `f` with these bounds in place of the current ones.
    pub(crate) fn enter<R>(&mut self, f: impl FnOnce() -> R) -> R {
        swapped(|ambient| &mut ambient.bounds, self, f)
    }

    /// Whether `current` would give any, without moving them.
    #[inline]
    pub(crate) fn are_current() -> bool {
        read(|ambient| !ambient.bounds.is_none())
    }

    #[inline]
    pub(crate) fn current() -> Option<Self> {
        read(|ambient| (!ambient.bounds.is_none()).then(|| ambient.bounds.clone()))
    }
}

/// A context captured for work that runs later or elsewhere. An unused one is a null pointer.
#[derive(Debug, Clone)]
pub(crate) struct Context(Option<Box<Captured>>);

#[derive(Debug, Clone)]
struct Captured {
    span: Span,
    ambient: Ambient,
}

impl Context {
    pub(crate) const NONE: Self = Self(None);

    #[inline]
    pub(crate) fn current() -> Self {
        Self::unless_unused(|| Self::capture(Bounds::current()))
    }

    /// The span and the values only.
    #[inline]
    pub(crate) fn background() -> Self {
        Self::unless_unused(|| Self::capture(None))
    }

    /// The span, the values and the nearest timeout of the caller, within the bounds of an owner.
    #[inline]
    pub(crate) fn within(bounds: Option<&Bounds>) -> Self {
        let capture = || {
            let mut bounds = bounds.cloned();
            if let deadline @ Some(_) = read(|ambient| ambient.bounds.deadline) {
                bounds = Some(bounds.unwrap_or(Bounds::NONE).shortened(deadline));
            }
            Self::capture(bounds)
        };
        match bounds {
            Some(_) => capture(),
            None => Self::unless_unused(capture),
        }
    }

    /// Asking for the span costs much more than seeing that nobody records any.
    #[inline(always)]
    pub(super) fn unless_unused(capture: impl FnOnce() -> Self) -> Self {
        if LevelFilter::current() == LevelFilter::OFF && read(Ambient::is_none) {
            return Self::NONE;
        }
        capture()
    }

    pub(super) fn capture(bounds: Option<Bounds>) -> Self {
        let span = Span::current();
        let values = read(|ambient| ambient.values.clone());
        if span.is_none() && values.is_none() && bounds.is_none() {
            return Self::NONE;
        }
        let bounds = bounds.unwrap_or(Bounds::NONE);
        let ambient = Ambient { values, bounds };
        Self(Some(Box::new(Captured { span, ambient })))
    }

    pub(crate) fn with_signal(self, signal: Signal) -> Self {
        let mut captured = self.0.unwrap_or_else(|| {
            let (span, ambient) = (Span::none(), Ambient::NONE);
            Box::new(Captured { span, ambient })
        });
        captured.ambient.bounds.signal = Some(signal);
        Self(Some(captured))
    }

    /// Adds the cancel signal of the job that is running to this context's own.
    pub(crate) fn with_current_signal(mut self) -> Self {
        let Some(signal) = read(|ambient| ambient.bounds.signal.clone()) else {
            return self;
        };
        self.link();
        self.with_signal(signal)
    }

    /// Makes the bounds removable: they last until the link is cut.
    #[inline]
    pub(crate) fn link(&mut self) -> Option<Link> {
        self.0.as_mut()?.ambient.bounds.link()
    }

    /// Runs `f` in this context alone.
    #[inline]
    pub(crate) fn enter<R>(&mut self, f: impl FnOnce() -> R) -> R {
        if self.0.is_none() && read(Ambient::is_none) {
            return f();
        }
        let mut none = Ambient::NONE;
        let (_span, ambient) = match self.0.as_deref_mut() {
            Some(Captured { span, ambient }) => (Some(span.enter()), ambient),
            None => (None, &mut none),
        };
        swapped(|ambient| ambient, ambient, f)
    }
}
