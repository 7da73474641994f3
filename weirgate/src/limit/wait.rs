//! A caller's wait for its claim to be decided, up to its deadline: in a task or on a plain thread.

use std::ops::Deref;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use pin_project_lite::pin_project;
use tokio::runtime::Handle;

use super::claim::{Claim, Stage};
use super::gate::Gate;
use crate::budget::poll_step;
use crate::clock::{Timer, has_passed};
use crate::context::Bounds;
use crate::error::Rejected;
use crate::task::Parker;

pin_project! {
    #[derive(Default)]
    pub(super) struct Wait {
        deadline: Option<Bounds>,
        #[pin]
        timer: Timer,
    }
}

impl Wait {
    /// Ready when the caller has a slot or is refused.
    #[inline]
    pub(super) fn poll(
        self: Pin<&mut Self>,
        claim: &mut Claim<impl Deref<Target = Gate>>,
        cx: &mut Context<'_>,
    ) -> Poll<Result<(), Rejected>> {
        if !(matches!(claim.stage(), Stage::New(_)) && claim.decide_unlocked()) {
            ready!(self.poll_locked(claim, cx));
        }
        // The budget is spent after the decision, so that running out cannot reorder arrivals.
        ready!(poll_step(cx));
        Poll::Ready(claim.decision())
    }

    #[inline(never)]
    fn poll_locked(
        mut self: Pin<&mut Self>,
        claim: &mut Claim<impl Deref<Target = Gate>>,
        cx: &mut Context<'_>,
    ) -> Poll<()> {
        let this = self.as_mut().project();
        let mut shares_timer = false;
        if let Stage::New(max_wait) = claim.stage() {
            if max_wait.or(claim.gate.max_wait).is_some() || Bounds::are_current() {
                *this.deadline = claim.gate.wait_deadline(Bounds::current(), max_wait);
            }
            let deadline = this.deadline.as_ref();
            let runtime = deadline.and_then(|_| Handle::try_current().ok());
            shares_timer = claim.arrive(cx.waker(), deadline, runtime.as_ref());
        } else {
            claim.refresh(cx.waker());
        }
        if let Stage::Queued(ticket) = claim.stage() {
            if shares_timer {
                return Poll::Pending;
            }
            let deadline = this.deadline.as_ref().and_then(Bounds::deadline);
            ready!(this.timer.poll_until(deadline, cx));
            claim.check(ticket, None);
        }
        if self.deadline.is_some() {
            self.set(Self::default());
        }
        Poll::Ready(())
    }

    /// As `poll`, on a plain thread.
    pub(super) fn block(claim: &mut Claim<impl Deref<Target = Gate>>) -> Result<(), Rejected> {
        if !claim.decide_unlocked() {
            let waker = Parker::waker();
            let bounds = claim.gate.wait_deadline(Bounds::current(), None);
            claim.arrive(&waker, bounds.as_ref(), None);
            while let Stage::Queued(ticket) = claim.stage() {
                let deadline = bounds.as_ref().and_then(Bounds::deadline);
                Parker::park(deadline);
                claim.check(ticket, (!has_passed(deadline)).then_some(&waker));
            }
        }
        claim.decision()
    }
}
