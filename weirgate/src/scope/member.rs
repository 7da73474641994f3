//! A child's work, and how it reports to its scope. Forks and spawns share it.

use std::pin::Pin;
use std::task::{Context as PollContext, Poll, ready};

use pin_project_lite::pin_project;

use super::Outcome;
use super::judge::Judge;
use super::rule::Policy;
use super::seat::Seat;
use crate::context::Context;
use crate::error::Panic;

pin_project! {
    pub(super) struct Member<F> {
        #[pin]
        future: Option<F>,
        context: Context,
        ordinal: usize,
        is_started: bool,
        seat: Seat,
    }
}

impl<F> Member<F> {
    #[inline]
    pub(super) fn new<P, E>(future: F, judge: &Judge<P, E>, seat: Seat) -> Self {
        Self {
            future: Some(future),
            context: Context::within(judge.status.bounds.as_ref()),
            ordinal: judge.enrol(),
            is_started: false,
            seat,
        }
    }

    /// Ready with the value for the [`Child`](super::Child), if the work gave one. Call `end` next.
    #[inline]
    pub(super) fn poll<T, P: Policy<T>, E>(
        self: Pin<&mut Self>,
        judge: &Judge<P, E>,
        cx: &mut PollContext<'_>,
    ) -> Poll<Option<P::Value>>
    where
        F: Future<Output = Result<T, E>>,
    {
        let this = self.project();
        let status = &*judge.status;
        let seated = this.seat.poll_seated(status, cx);
        // Asked after the seat, which may come from a sibling that has just failed.
        if !*this.is_started && status.is_stopping() {
            return Poll::Ready(None);
        }
        ready!(seated);
        *this.is_started = true;

        let future = this.future.as_pin_mut().expect("not ended");
        let result = ready!(this.seat.poll_child(status, cx.waker(), || {
            match Panic::catch(|| this.context.enter(|| future.poll(cx))) {
                Ok(polled) => polled.map(Ok),
                Err(panic) => Poll::Ready(Err(panic)),
            }
        }));
        let (outcome, value) = match result {
            Ok(Ok(value)) => {
                let (gathered, value) = P::route(value);
                (gathered.map(Outcome::Ok), Some(value))
            }
            Ok(Err(error)) => (Some(Outcome::Err(error)), None),
            Err(panic) => (Some(Outcome::Panicked(panic)), None),
        };
        if let Some(outcome) = outcome {
            judge.report(*this.ordinal, outcome);
        }
        Poll::Ready(value)
    }

    pub(super) fn has_ended(&self) -> bool {
        self.future.is_none()
    }

    /// Drops the work, and then frees its seat.
    #[inline]
    pub(super) fn end<P, E>(self: Pin<&mut Self>, judge: &Judge<P, E>) {
        let mut this = self.project();
        if let Err(panic) = Panic::catch(|| this.context.enter(|| this.future.set(None))) {
            judge.report(*this.ordinal, Outcome::Panicked(panic));
        }
        this.seat.leave(&judge.status);
    }
}
