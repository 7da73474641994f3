//! The context that work takes along, to run later or elsewhere.

use std::mem;

use tracing::level_filters::LevelFilter;
use tracing::{Id, Span, dispatcher};

use super::cancellation::Cancellation;
use super::current::{Ambient, Ancestry, with};
use super::deadline::deadline;
use super::value_set::Values;
use crate::sync::OnDrop;

#[derive(Debug, Clone)]
pub(crate) struct Context {
    /// Boxed, so that a context which is not used is small.
    data: Option<Box<Data>>,
    cancellation: Option<Cancellation>,
}

#[derive(Debug, Clone)]
struct Data {
    span: Span,
    values: Values,
    ancestry: Option<Ancestry>,
}

impl Context {
    pub(crate) const NONE: Self = Self {
        data: None,
        cancellation: None,
    };

    #[inline]
    pub(crate) fn current() -> Self {
        Self::under(Cancellation::current())
    }

    /// The span and the values only.
    #[inline]
    pub(crate) fn background() -> Self {
        Self::under(None)
    }

    /// The current span and values, with the deadline and the signal of `cancellation`.
    #[inline]
    pub(crate) fn under(cancellation: Option<Cancellation>) -> Self {
        // Asking for the span costs much more than seeing that nobody records any.
        let is_unused =
            LevelFilter::current() == LevelFilter::OFF && !with(|ambient| ambient.has_data());
        let data = if is_unused { None } else { Data::capture() };
        Self { data, cancellation }
    }

    /// No span and no values.
    pub(crate) fn only(cancellation: Option<Cancellation>) -> Self {
        let data = None;
        Self { data, cancellation }
    }

    /// For a child of the scope that has `scope`, if a timeout around the caller ends before that.
    #[inline]
    pub(crate) fn under_earlier_timeout(scope: Option<&Cancellation>) -> Option<Self> {
        if with(|it| it.unshared_deadline.is_none() && it.cancellation.as_ref() == scope) {
            return None;
        }
        let (own, scopes) = (deadline()?, scope.and_then(Cancellation::deadline));
        let timeout = Cancellation::current().filter(|_| scopes.is_none_or(|end| own < end))?;
        let both = Cancellation::new(scope.cloned(), None).and(timeout, false);
        Some(Self::under(Some(both)))
    }

    /// Adds the cancel signal of the job that is running to this context's own.
    pub(crate) fn with_current_signal(mut self) -> Self {
        self.cancellation = match (self.cancellation, Cancellation::current()) {
            (own @ Some(_), Some(job)) => Some(Cancellation::new(own, None).and(job, true)),
            (own, job) => own.or(job),
        };
        self
    }

    /// Runs `f` in this context alone.
    #[inline(always)]
    pub(crate) fn enter<R>(&mut self, f: impl FnOnce() -> R) -> R {
        self.enter_with(true, f)
    }

    /// As `enter`, but the current deadline and signal stay, unless this context has its own.
    #[inline(always)]
    pub(crate) fn enter_in_task<R>(&mut self, f: impl FnOnce() -> R) -> R {
        self.enter_with(self.cancellation.is_some(), f)
    }

    #[inline(always)]
    fn enter_with<R>(&mut self, swaps_cancellation: bool, f: impl FnOnce() -> R) -> R {
        let mut unshared_deadline = None;
        let mut swap = || {
            if swaps_cancellation {
                with(|ambient| {
                    mem::swap(&mut ambient.cancellation, &mut self.cancellation);
                    if ambient.unshared_deadline.is_some() || unshared_deadline.is_some() {
                        mem::swap(&mut ambient.unshared_deadline, &mut unshared_deadline);
                    }
                });
            }
        };
        swap();
        let _restore = OnDrop(swap);
        if self.data.is_none() && !with(|ambient| ambient.has_data()) {
            return f();
        }
        Data::enter(self.data.as_deref_mut(), f)
    }
}

/// Tells whether the span and the values are those of some earlier moment, and keeps neither alive.
#[derive(PartialEq, Eq)]
pub(crate) struct Fingerprint {
    span: Option<Id>,
    values: usize,
    ancestry: Option<(u64, u64)>,
}

impl Fingerprint {
    #[inline]
    pub(crate) fn current() -> Self {
        let is_traced = LevelFilter::current() != LevelFilter::OFF;
        let span = || dispatcher::get_default(|it| it.current_span().id().cloned());
        let span = is_traced.then(span).flatten();
        with(|ambient| Self {
            span,
            values: ambient.values.as_ref().map_or(0, |it| it.address()),
            ancestry: ambient.ancestry.as_ref().map(|it| (it.scope, it.child)),
        })
    }
}

impl Data {
    #[inline(never)]
    fn enter<R>(data: Option<&mut Self>, f: impl FnOnce() -> R) -> R {
        let mut none = Ambient::NONE;
        let (_span, values, ancestry) = match data {
            Some(data) => (
                Some(data.span.enter()),
                &mut data.values,
                &mut data.ancestry,
            ),
            None => (None, &mut none.values, &mut none.ancestry),
        };
        let mut swap = || {
            with(|ambient| {
                mem::swap(&mut ambient.values, values);
                mem::swap(&mut ambient.ancestry, ancestry);
            });
        };
        swap();
        let _restore = OnDrop(swap);
        f()
    }

    fn capture() -> Option<Box<Self>> {
        let span = Span::current();
        let (values, ancestry) = with(|it| (it.values.clone(), it.ancestry.clone()));
        let is_used = !span.is_none() || values.is_some() || ancestry.is_some();
        is_used.then(|| {
            Box::new(Self {
                span,
                values,
                ancestry,
            })
        })
    }
}
