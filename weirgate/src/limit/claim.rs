//! A caller's way through the gate: ask, queue, hold a slot, give it back.

use std::mem;
use std::ops::Deref;
use std::sync::atomic::AtomicBool;
use std::task::{Poll, Waker};
use std::time::Duration;

use tokio::runtime::Handle;

use super::Terms;
use super::gate::{Gate, Pressure};
use super::ledger::{Arrival, PLAIN, Party};
use super::queue::Ticket;
use crate::context::Bounds;
use crate::error::Rejected;
use crate::task::Ending;

#[derive(Clone, Copy)]
pub(super) enum Stage {
    /// With the limit on its wait, if the caller has one of its own.
    New(Option<Duration>),
    Queued(Ticket),
    Holding,
    Refused(Rejected),
    Over,
}

/// One caller's standing with a gate. Dropping it gives up whatever the caller has.
pub(super) struct Claim<G: Deref<Target = Gate>> {
    pub(super) gate: G,
    stage: Stage,
    /// `None` unless they need a fair queue, which the gate's shortcuts are no use for.
    terms: Option<Box<Terms>>,
    /// How the slot is counted when it goes back. `None` while it is unused.
    pub(super) ending: Option<Ending>,
    /// Whether this is counted among the listeners for a revocation.
    pub(super) is_revocable: AtomicBool,
}

impl<G: Deref<Target = Gate>> Claim<G> {
    #[inline]
    pub(super) fn new(gate: G) -> Self {
        Self {
            gate,
            stage: Stage::New(None),
            terms: None,
            ending: None,
            is_revocable: AtomicBool::new(false),
        }
    }

    #[inline]
    pub(super) fn on_terms(gate: G, terms: Terms) -> Self {
        let mut claim = Self::new(gate);
        claim.stage = Stage::New(terms.max_wait);
        claim.terms = terms.needs_fairness().then(|| Box::new(terms));
        claim
    }

    #[inline]
    pub(super) fn stage(&self) -> Stage {
        self.stage
    }

    #[inline]
    fn terms(&self) -> &Terms {
        self.terms.as_deref().unwrap_or(PLAIN)
    }

    #[inline]
    fn is_plain(&self) -> bool {
        self.terms.is_none()
    }

    /// Takes a slot now, or is refused.
    #[inline]
    pub(super) fn try_now(&mut self) -> Result<(), Rejected> {
        if !self.take_lent() {
            self.gate.shed(Pressure::Busy)?;
            self.try_locked()?;
        }
        Ok(())
    }

    #[inline(never)]
    fn try_locked(&mut self) -> Result<(), Rejected> {
        let terms = self.terms();
        self.gate.edit(|ledger, _| ledger.arrive(terms, false))?;
        self.stage = Stage::Holding;
        Ok(())
    }

    /// Takes a slot or a place in the queue, for `poll_turn` to wait on.
    pub(super) fn join_now(&mut self) {
        if !self.take_lent() {
            self.arrive(Waker::noop(), None, None);
        }
    }

    #[inline]
    pub(super) fn poll_turn(&mut self, waker: &Waker) -> Poll<()> {
        self.refresh(waker);
        if !matches!(self.stage, Stage::Holding) {
            return Poll::Pending;
        }
        self.ending = Some(Ending::Completed);
        Poll::Ready(())
    }

    #[inline]
    fn take_lent(&mut self) -> bool {
        let taken = self.is_plain() && self.gate.loan.take();
        if taken {
            self.stage = Stage::Holding;
        }
        taken
    }

    /// Takes a lent slot, or is refused by a gate that is known to be full. False if neither.
    #[inline]
    pub(super) fn decide_unlocked(&mut self) -> bool {
        if self.take_lent() {
            return true;
        }
        let is_shed = self.is_plain() && self.gate.shed(Pressure::Full).is_err();
        if is_shed {
            self.stage = Stage::Refused(Rejected::Full);
        }
        is_shed
    }

    /// True if the gate's shared timer, on `runtime`, will wake the caller by its deadline.
    #[inline]
    pub(super) fn arrive(
        &mut self,
        waker: &Waker,
        deadline: Option<&Bounds>,
        runtime: Option<&Handle>,
    ) -> bool {
        let (mut may_be_decided, mut shares_timer) = (false, false);
        self.stage = self.gate.edit(|ledger, effects| {
            match ledger.arrive(self.terms(), true) {
                Ok(Arrival::Granted) => return Stage::Holding,
                Ok(Arrival::MustWait) => {}
                Err(reason) => return Stage::Refused(reason),
            }
            // A fair queue takes every newcomer in, and then sees who goes first or loses out.
            may_be_decided = ledger.room() == 0 || ledger.active < ledger.limit;
            let ticket = ledger.enqueue(Party::Caller(waker.clone()), self.terms());
            if let Some(bounds) = deadline {
                shares_timer = ledger.time_wait(ticket, bounds, runtime, effects);
            }
            Stage::Queued(ticket)
        });
        if may_be_decided {
            self.refresh(waker);
        }
        shares_timer
    }

    /// Learns whether a wait is over, and leaves `waker` in the queue if it is not.
    #[inline]
    pub(super) fn refresh(&mut self, waker: &Waker) {
        match self.stage {
            Stage::Queued(ticket) if self.gate.is_granted(ticket) => self.stage = Stage::Holding,
            Stage::Queued(ticket) => self.check(ticket, Some(waker)),
            _ => {}
        }
    }

    /// Looks at the place in the queue: stays there with `waker`, or times out if there is none.
    pub(super) fn check(&mut self, ticket: Ticket, waker: Option<&Waker>) {
        let mut _stale = None;
        let verdict = self.gate.edit(|ledger, _| {
            let Some(waiter) = ledger.queue.get_mut(ticket) else {
                return Some(ledger.verdict(ticket));
            };
            let Some(waker) = waker else {
                _stale = ledger.dequeue(ticket);
                ledger.totals.count_refusal(Rejected::TimedOut);
                return Some(Err(Rejected::TimedOut));
            };
            if !matches!(&waiter.party, Party::Caller(known) if known.will_wake(waker)) {
                let party = Party::Caller(waker.clone());
                _stale = Some(mem::replace(&mut waiter.party, party));
            }
            None
        });
        if let Some(verdict) = verdict {
            self.stage = verdict.map_or_else(Stage::Refused, |()| Stage::Holding);
        }
    }

    #[inline]
    pub(super) fn decision(&self) -> Result<(), Rejected> {
        match self.stage {
            Stage::Holding => Ok(()),
            Stage::Refused(reason) => Err(reason),
            _ => panic!("a limiter's future was polled after it ended"),
        }
    }

    /// Gives up the slot or the place.
    #[inline]
    pub(super) fn release(&mut self) {
        match (self.stage, self.ending) {
            (Stage::Holding, Some(ending))
                if self.is_plain() && self.gate.loan.give_back(ending) =>
            {
                self.stage = Stage::Over;
                if *self.is_revocable.get_mut() {
                    self.gate.revocation.remove_listener();
                }
            }
            (Stage::Holding | Stage::Queued(..), _) => self.release_locked(),
            _ => {}
        }
    }

    #[inline(never)]
    fn release_locked(&mut self) {
        let stage = mem::replace(&mut self.stage, Stage::Over);
        let was_revocable = *self.is_revocable.get_mut();
        let mut withdrawn = None;
        self.gate.edit(|ledger, _| {
            if was_revocable {
                self.gate.revocation.remove_listener();
            }
            if let Stage::Queued(ticket) = stage {
                withdrawn = ledger.dequeue(ticket);
                ledger.totals.withdrawn += u64::from(withdrawn.is_some());
                if withdrawn.is_some() || ledger.verdict(ticket).is_err() {
                    return;
                }
            }
            ledger.release(self.ending, self.terms());
        });
    }
}

impl<G: Deref<Target = Gate>> Drop for Claim<G> {
    #[inline]
    fn drop(&mut self) {
        self.release();
    }
}
