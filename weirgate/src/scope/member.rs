//! A child's work, and how it reports to its scope. Forks and spawns share it.

use std::pin::Pin;
use std::task::{Context as PollContext, Poll, ready};

use pin_project_lite::pin_project;

use super::collector::Collector;
use super::limit::ChildId;
use super::outcome::Outcome;
use super::rule::Policy;
use crate::context::{Context, Fingerprint};
use crate::error::Panic;
use crate::owner::Site;

pin_project! {
    pub(super) struct Member<F> {
        #[pin]
        future: Option<F>,
        // `None` for a fork that has the context of its scope.
        context: Option<Context>,
        // Used only if the scope has a limit.
        pub(super) id: ChildId,
        ordinal: usize,
        site: Site,
        is_started: bool,
    }
}

impl<F> Member<F> {
    /// A fork is polled under its scope's deadline and signal, so only a spawn takes them along.
    #[track_caller]
    #[inline(always)]
    pub(super) fn new<P, E>(future: F, collector: &Collector<P, E>, is_spawned: bool) -> Self {
        let status = collector.status();
        let scopes = status.cancellation.as_ref();
        let usual = || {
            let is_own = is_spawned || status.context != Fingerprint::current();
            is_own.then(|| Context::under(scopes.filter(|_| is_spawned).cloned()))
        };
        Self {
            future: Some(future),
            context: Context::under_earlier_timeout(scopes).or_else(usual),
            id: status.limit.as_ref().map_or(0, |limit| limit.new_child()),
            ordinal: collector.add_child(),
            site: std::panic::Location::caller(),
            is_started: false,
        }
    }

    /// Ready with the value for the [`Child`](super::Child), if the work gave one. Call `end` next.
    #[inline]
    pub(super) fn poll<T, P: Policy<T>, E>(
        self: Pin<&mut Self>,
        collector: &Collector<P, E>,
        cx: &mut PollContext<'_>,
    ) -> Poll<Option<P::Value>>
    where
        F: Future<Output = Result<T, E>>,
    {
        let (this, status) = (self.project(), collector.status());
        if status.is_stopping() && !(*this.is_started && status.has_grace) {
            return Poll::Ready(None);
        }
        *this.is_started = true;

        let future = this.future.as_pin_mut().expect("not ended");
        let poll = || match &status.limit {
            Some(limit) => limit.enter(*this.id, || future.poll(cx)),
            None => future.poll(cx),
        };
        let result = match Panic::catch(|| enter(this.context, poll)) {
            Ok(polled) => Ok(ready!(polled)),
            Err(panic) => Err(panic),
        };
        let (outcome, value) = match result {
            Ok(Ok(value)) => {
                let (gathered, value) = P::route(value);
                (gathered.map(Outcome::Ok), Some(value))
            }
            Ok(Err(error)) => (Some(Outcome::Err(error)), None),
            Err(panic) => (Some(Outcome::Panicked(panic)), None),
        };
        if let Some(outcome) = outcome {
            collector.report(*this.ordinal, this.site, outcome);
        }
        Poll::Ready(value)
    }

    pub(super) fn has_ended(&self) -> bool {
        self.future.is_none()
    }

    /// Drops the work.
    #[inline]
    pub(super) fn end<P, E>(self: Pin<&mut Self>, collector: &Collector<P, E>) {
        let mut this = self.project();
        if let Err(panic) = Panic::catch(|| enter(this.context, || this.future.set(None))) {
            collector.report(*this.ordinal, this.site, Outcome::Panicked(panic));
        }
    }
}

#[inline(always)]
fn enter<R>(context: &mut Option<Context>, f: impl FnOnce() -> R) -> R {
    match context {
        Some(context) => context.enter_in_task(f),
        None => f(),
    }
}
