//! A wait for slots that can be resumed, for a quota that is kept outside the limiter.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use pin_project_lite::pin_project;

use super::claim::{Claim, Stage};
use super::shared::Shared;
use super::wait::Wait;
use super::{Limiter, Permit, Terms};
use crate::error::Rejected;
use crate::queue::Ticket;

/// Whom a quota that is kept outside the limiter holds back, and for how long.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Pause {
    /// All work, as by [`Limiter::pause`].
    All(Duration),
    /// The work that has the same key, as by [`Limiter::pause_key`].
    Key(Duration),
}

impl Limiter {
    /// Waits for slots, for work that then has to pass a quota which is kept elsewhere.
    ///
    /// This is for a limiter that is shared between processes. Work that waits for a rate or a pause
    /// has only `queue` places, whatever [`set_supply`](Self::set_supply) gives to other work.
    #[track_caller]
    pub fn tentative(&self, terms: Terms, queue: usize) -> Tentative {
        Tentative {
            claim: Some(Claim::new(self.shared.clone(), &terms)),
            wait: Wait::default(),
            max_wait: terms.max_wait,
            queue,
            ticket: None,
            has_slots: false,
            set_aside: None,
        }
    }
}

pin_project! {
    /// A wait from [`Limiter::tentative`]. Once it has its slots, it is confirmed or put back.
    ///
    /// Dropping it counts as a wait that was given up, and spends nothing of the limiter's rates.
    #[must_use = "it does nothing unless polled"]
    pub struct Tentative {
        claim: Option<Claim<Arc<Shared>>>,
        #[pin]
        wait: Wait,
        max_wait: Option<Duration>,
        queue: usize,
        // Its place in the order of arrival.
        ticket: Option<Ticket>,
        has_slots: bool,
        set_aside: Option<Ticket>,
    }
}

const CONFIRMED: &str = "`Tentative` used after it was confirmed";

impl Tentative {
    /// Ready while the work has its slots, or once it is refused.
    ///
    /// # Panics
    ///
    /// If it has been confirmed.
    #[inline]
    pub fn poll_slots(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<(), Rejected>> {
        let this = self.project();
        let claim = this.claim.as_mut().expect(CONFIRMED);
        if let Some(ticket) = this.set_aside.take() {
            *this.has_slots = claim.take_up(ticket);
        }
        if *this.has_slots {
            return Poll::Ready(Ok(()));
        }
        let poll = this.wait.poll(claim, cx);
        if let (Stage::Queued(ticket), None) = (claim.stage, *this.ticket) {
            *this.ticket = Some(ticket);
            claim.bound_throttled(*this.queue);
        }
        ready!(poll)?;
        *this.has_slots = true;
        Poll::Ready(Ok(()))
    }

    /// A number that orders the limiter's work by arrival. Work that never had to queue arrives at
    /// the first call.
    ///
    /// # Panics
    ///
    /// If it does not have its slots.
    pub fn arrival(self: Pin<&mut Self>) -> u64 {
        assert!(self.has_slots, "`Tentative` has no slots");
        let this = self.project();
        let shared = &this.claim.as_ref().expect(CONFIRMED).shared;
        let new_ticket = || shared.lock().admission.new_ticket();
        *this.ticket.get_or_insert_with(new_ticket)
    }

    /// Pauses the limiter, gives the slots back uncounted, and waits again in the old place.
    ///
    /// Call [`poll_slots`](Self::poll_slots) next. With no place to wait, or a pause that passes the
    /// work's `max_wait`, that gives [`Rejected::Throttled`].
    ///
    /// # Panics
    ///
    /// If it does not have its slots.
    pub fn put_back(mut self: Pin<&mut Self>, pause: Pause, cx: &mut Context<'_>) {
        let ticket = self.as_mut().arrival();
        let this = self.project();
        let claim = this.claim.as_mut().expect(CONFIRMED);
        let due = this.wait.due_or(|| claim.shared.due(*this.max_wait));
        let pause = |terms: &Terms| match pause {
            Pause::All(time) => (None, time),
            Pause::Key(time) => (terms.key, time),
        };
        claim.put_back(ticket, pause, due, *this.queue, cx.waker());
        *this.has_slots = false;
    }

    /// Call this before returning `Pending` with the slots. The next [`poll_slots`](Self::poll_slots)
    /// has them again, unless it is so late that they have gone to other work.
    ///
    /// # Panics
    ///
    /// If it does not have its slots.
    pub fn set_aside(mut self: Pin<&mut Self>) {
        let ticket = self.as_mut().arrival();
        let this = self.project();
        this.claim.as_mut().expect(CONFIRMED).set_aside(ticket);
        (*this.has_slots, *this.set_aside) = (false, Some(ticket));
    }

    /// Gives the slots back, and counts the work as refused. [`poll_slots`](Self::poll_slots) then
    /// gives `reason`.
    ///
    /// # Panics
    ///
    /// If it does not have its slots.
    pub fn refuse(self: Pin<&mut Self>, reason: Rejected) {
        assert!(self.has_slots, "`Tentative` has no slots");
        let this = self.project();
        this.claim.as_mut().expect(CONFIRMED).refuse(reason);
        *this.has_slots = false;
    }

    /// The work starts.
    ///
    /// # Panics
    ///
    /// If it does not have its slots.
    #[inline]
    pub fn confirm(self: Pin<&mut Self>) -> Permit {
        assert!(self.has_slots, "`Tentative` has no slots");
        Permit::new(self.project().claim.take().expect(CONFIRMED))
    }
}

opaque_debug!(Tentative);
