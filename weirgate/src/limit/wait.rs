//! A caller's wait for its claim to be decided: in a task, or on a plain thread.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use pin_project_lite::pin_project;
use tokio::time::Instant;

use super::claim::{Claim, SharedRef, Stage};
use crate::budget::{STEPS_PER_UNIT, poll_step};
use crate::clock::{Timer, earliest, has_passed};
use crate::context::{self, HoldIfLate};
use crate::error::Rejected;
use crate::task::Parker;
use crate::watch::probe::{self, Need};

pin_project! {
    #[derive(Default)]
    pub(super) struct Wait {
        // When the wait began, if it is measured.
        since: Option<Instant>,
        // When its `max_wait` ends.
        due: Option<Instant>,
        #[pin]
        timer: Timer,
        late: HoldIfLate,
    }
}

impl Wait {
    /// Ready when the caller has a slot or is refused, unless its deadline has passed.
    #[inline]
    pub(super) fn poll(
        mut self: Pin<&mut Self>,
        claim: &mut Claim<impl SharedRef>,
        cx: &mut Context<'_>,
    ) -> Poll<Result<(), Rejected>> {
        let polled = self.as_mut().poll_decided(claim, cx);
        if polled.is_pending() {
            claim.record_holder();
            return Poll::Pending;
        }
        Poll::Ready(claim.decision(self.since))
    }

    #[inline(always)]
    fn poll_decided(
        mut self: Pin<&mut Self>,
        claim: &mut Claim<impl SharedRef>,
        cx: &mut Context<'_>,
    ) -> Poll<()> {
        ready!(self.as_mut().project().late.poll(cx));
        let is_new = matches!(claim.stage, Stage::New(_));
        let spends_budget = match is_new.then(|| claim.take_fast()).flatten() {
            Some(ended) => ended.is_multiple_of(STEPS_PER_UNIT.into()),
            None => {
                ready!(self.as_mut().poll_locked(claim, cx));
                true
            }
        };
        // The budget is spent after the decision, so that running out cannot reorder arrivals.
        if spends_budget {
            ready!(poll_step(cx));
        }
        Poll::Ready(())
    }

    #[inline(never)]
    fn poll_locked(
        self: Pin<&mut Self>,
        claim: &mut Claim<impl SharedRef>,
        cx: &mut Context<'_>,
    ) -> Poll<()> {
        let mut this = self.project();
        probe::with_real_waker(cx, |cx| {
            if let Stage::New(max_wait) = claim.stage {
                *this.due = claim.shared.due(max_wait);
                claim.arrive(cx.waker(), *this.due);
                *this.since = queued_since(claim);
            } else {
                claim.refresh(cx.waker(), *this.due);
            }
        });
        if let Stage::Queued(ticket) = claim.stage {
            if this.timer.as_mut().poll_timeout(*this.due, cx).is_pending() {
                probe::note(cx, || [claim.need()]);
                return Poll::Pending;
            }
            claim.check(ticket, None, *this.due);
        }
        this.timer.clear();
        Poll::Ready(())
    }

    /// As `poll`, on a plain thread. Nobody can drop this wait, so it ends itself at the deadline.
    pub(super) fn block(claim: &mut Claim<impl SharedRef>) -> Result<(), Rejected> {
        if claim.take_fast().is_some() {
            return claim.decision(None);
        }
        let (waker, due) = (Parker::waker(), claim.shared.due(None));
        claim.arrive(&waker, due);
        let since = queued_since(claim);
        while let Stage::Queued(ticket) = claim.stage {
            let deadline = context::deadline();
            probe::note(&Context::from_waker(&waker), || {
                match probe::is_far_off(deadline) {
                    true => [claim.need()],
                    false => [Need::Unknown],
                }
            });
            Parker::park(earliest(due, deadline));
            // A timeout that has fired is no longer in the context, but has signalled its pool job.
            let has_fired = has_passed(deadline) && context::is_cancelled();
            let is_late = has_fired || has_passed(earliest(due, context::deadline()));
            claim.check(ticket, (!is_late).then_some(&waker), due);
        }
        claim.decision(since)
    }
}

#[inline]
fn queued_since(claim: &Claim<impl SharedRef>) -> Option<Instant> {
    (claim.shared.is_metered() && matches!(claim.stage, Stage::Queued(_))).then(Instant::now)
}
