//! A caller's wait for its claim to be decided: in a task, or on a plain thread.

use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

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
        // Most callers never need it, and then pay for one field.
        #[pin]
        timing: Option<Timing>,
    }
}

pin_project! {
    #[derive(Default)]
    struct Timing {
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
    #[inline(always)]
    pub(super) fn poll(
        self: Pin<&mut Self>,
        claim: &mut Claim<impl SharedRef>,
        cx: &mut Context<'_>,
    ) -> Poll<Result<(), Rejected>> {
        let is_new = matches!(claim.stage, Stage::New(_)) && !HoldIfLate::may_hold();
        let ended = is_new.then(|| claim.take_fast()).flatten();
        match ended.is_some_and(|ended| !spends_budget(ended)) {
            true => Poll::Ready(claim.decision(None)),
            false => self.poll_in_full(claim, cx),
        }
    }

    #[inline(never)]
    fn poll_in_full(
        mut self: Pin<&mut Self>,
        claim: &mut Claim<impl SharedRef>,
        cx: &mut Context<'_>,
    ) -> Poll<Result<(), Rejected>> {
        if self.as_mut().poll_decided(claim, cx).is_pending() {
            claim.record_holder();
            return Poll::Pending;
        }
        Poll::Ready(claim.decision(self.timing.as_ref().and_then(|it| it.since)))
    }

    #[inline(always)]
    fn poll_decided(
        mut self: Pin<&mut Self>,
        claim: &mut Claim<impl SharedRef>,
        cx: &mut Context<'_>,
    ) -> Poll<()> {
        if HoldIfLate::is_late() {
            ready!(self.as_mut().timing().project().late.poll(cx));
        }
        match claim.stage {
            Stage::New(_) => match claim.take_fast() {
                Some(ended) if !spends_budget(ended) => return Poll::Ready(()),
                Some(_) => {}
                None => ready!(self.timing().poll_locked(claim, cx)),
            },
            Stage::Queued(_) => ready!(self.timing().poll_locked(claim, cx)),
            _ => {}
        }
        // The budget is spent after the decision, so that running out cannot reorder arrivals.
        poll_step(cx)
    }

    #[inline]
    fn timing(self: Pin<&mut Self>) -> Pin<&mut Timing> {
        let mut timing = self.project().timing;
        if timing.is_none() {
            timing.set(Some(Timing::default()));
        }
        timing.as_pin_mut().expect("set above")
    }

    /// When its `max_wait` ends. A caller that had its slot at once has yet to work that out.
    pub(super) fn due_or(
        self: Pin<&mut Self>,
        from_now: impl FnOnce() -> Option<Instant>,
    ) -> Option<Instant> {
        let due = self.timing().project().due;
        *due = due.or_else(from_now);
        *due
    }

    /// As `poll`, on a plain thread. Nobody can drop this wait, so it ends itself at the deadline.
    pub(super) fn block(
        claim: &mut Claim<impl SharedRef>,
        max_wait: Option<Duration>,
    ) -> Result<(), Rejected> {
        if claim.take_fast().is_some() {
            return claim.decision(None);
        }
        let (waker, due) = (Parker::waker(), claim.shared.due(max_wait));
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

impl Timing {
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
}

/// On the fast path, several calls share a unit. `ended` counts them.
#[inline(always)]
fn spends_budget(ended: u64) -> bool {
    ended.is_multiple_of(STEPS_PER_UNIT.into())
}

#[inline]
fn queued_since(claim: &Claim<impl SharedRef>) -> Option<Instant> {
    (claim.shared.is_metered() && matches!(claim.stage, Stage::Queued(_))).then(Instant::now)
}
