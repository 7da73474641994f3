//! Which task, scope or holder of a slot is being polled on this thread.

use std::cell::Cell;
use std::ptr;

use tracing::level_filters::LevelFilter;
use tracing::{Metadata, dispatcher};

use super::stamp::Stamp;
use crate::sync::{OnDrop, per_thread};

/// Names a piece of live work by an address that it owns.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Activity(pub(super) u64);

per_thread! {
    static CURRENT: Cell<Activity> = Cell::new(Activity::NONE);
}

impl Activity {
    pub(crate) const NONE: Self = Self(0);

    /// `place` must not move while the work lives.
    #[inline]
    pub(crate) fn at<T: ?Sized>(place: &T) -> Self {
        Self(ptr::from_ref(place).addr() as u64)
    }

    #[inline]
    pub(crate) fn current() -> Self {
        CURRENT.with(Cell::get)
    }

    #[inline(always)]
    pub(crate) fn enter<R>(self, f: impl FnOnce() -> R) -> R {
        let outer = CURRENT.with(|current| current.replace(self));
        let _restore = OnDrop(|| CURRENT.with(|current| current.set(outer)));
        f()
    }
}

/// When work began, and beneath what.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Origin {
    pub(crate) since: Stamp,
    pub(crate) creator: Activity,
    pub(crate) span: Option<&'static Metadata<'static>>,
}

impl Origin {
    /// Asks the subscriber for the span, so hold no lock.
    #[inline]
    pub(crate) fn here() -> Self {
        let is_traced = LevelFilter::current() != LevelFilter::OFF;
        let span = || dispatcher::get_default(|it| it.current_span().metadata());
        Self {
            since: Stamp::now(),
            creator: Activity::current(),
            span: is_traced.then(span).flatten(),
        }
    }
}
