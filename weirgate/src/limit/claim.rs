//! A caller's way through a limiter: ask, queue, hold a slot, give it back.

use std::mem;
use std::ops::Deref;
use std::sync::atomic::AtomicBool;
use std::task::Waker;
use std::time::Duration;

use tokio::time::Instant;

use super::admission::{Arrival, Patience};
use super::shared::{Pressure, Shared};
use super::state::Waiter;
use super::stats::Event;
use super::terms::Terms;
use crate::error::Rejected;
use crate::owner::Ending;
use crate::queue::Ticket;

#[derive(Clone, Copy)]
pub(super) enum Stage {
    /// With the limit on its wait, if the caller has one of its own.
    New(Option<Duration>),
    Queued(Ticket),
    Holding,
    Refused(Rejected),
    Over,
}

/// What one caller has of a limiter. Dropping it gives that up.
pub(super) struct Claim<S: Deref<Target = Shared>> {
    pub(super) shared: S,
    pub(super) stage: Stage,
    /// `None` if they are plain.
    terms: Option<Box<Terms>>,
    /// How the slot is counted when it goes back. `None` while it is unused.
    pub(super) ending: Option<Ending>,
    /// Whether this is counted among the listeners for a revocation.
    pub(super) is_revocable: AtomicBool,
}

impl<S: Deref<Target = Shared>> Claim<S> {
    #[inline]
    pub(super) fn new(shared: S, terms: &Terms) -> Self {
        let identified = shared.identify(terms);
        let terms = identified.as_ref().unwrap_or(terms);
        Self {
            shared,
            stage: Stage::New(terms.max_wait),
            terms: terms.boxed(),
            ending: None,
            is_revocable: AtomicBool::new(false),
        }
    }

    #[inline]
    fn terms(&self) -> &Terms {
        self.terms.as_deref().unwrap_or(Terms::PLAIN)
    }

    /// Takes a slot now, or is refused.
    #[inline]
    pub(super) fn try_now(&mut self) -> Result<(), Rejected> {
        if self.take_fast().is_none() {
            self.shared.shed(Pressure::Busy)?;
            self.try_locked()?;
        }
        self.shared.report(|| Event::Waited(None));
        Ok(())
    }

    #[inline(never)]
    fn try_locked(&mut self) -> Result<(), Rejected> {
        let terms = self.terms();
        self.shared
            .edit(|state, _| state.admission.arrive(terms, Patience::None))?;
        self.stage = Stage::Holding;
        Ok(())
    }

    /// See [`Shared::take_fast`].
    #[inline]
    pub(super) fn take_fast(&mut self) -> Option<u64> {
        if self.terms.is_some() {
            return None;
        }
        let ended = self.shared.take_fast()?;
        self.stage = Stage::Holding;
        Some(ended)
    }

    /// Takes a slot, joins the queue until `due`, or is refused.
    #[inline]
    pub(super) fn arrive(&mut self, waker: &Waker, due: Option<Instant>) {
        if self.terms.is_none() && self.shared.shed(Pressure::Full).is_err() {
            self.stage = Stage::Refused(Rejected::Full);
            return;
        }
        let (terms, mut may_be_decided) = (self.terms(), false);
        // Cloned and dropped outside the lock, which others may be waiting for.
        let mut own = Some(waker.clone());
        self.stage = self.shared.edit(|state, _| {
            let admission = &mut state.admission;
            match admission.arrive(terms, Patience::Slot) {
                Ok(Arrival::Granted) => return Stage::Holding,
                Ok(Arrival::MustWait) => may_be_decided = admission.may_decide_newcomer(),
                Err(reason) => return Stage::Refused(reason),
            }
            Stage::Queued(admission.enqueue(
                || Waiter::Caller(own.take().expect("taken once")),
                terms,
                due,
            ))
        });
        if may_be_decided {
            self.refresh(waker);
        }
    }

    /// Learns whether a wait is over, and leaves `waker` in the queue if it is not.
    #[inline]
    pub(super) fn refresh(&mut self, waker: &Waker) {
        match self.stage {
            Stage::Queued(ticket) if self.shared.is_granted(ticket) => self.stage = Stage::Holding,
            Stage::Queued(ticket) => self.check(ticket, Some(waker)),
            _ => {}
        }
    }

    /// Looks at the place in the queue: stays there with `waker`, or times out if there is none.
    pub(super) fn check(&mut self, ticket: Ticket, waker: Option<&Waker>) {
        let mut _stale = None;
        let verdict = self.shared.edit(|state, _| {
            let Some(waiter) = state.admission.waiter(ticket) else {
                return Some(state.verdict(ticket));
            };
            let Some(waker) = waker else {
                _stale = state.admission.remove(ticket, Some(Rejected::TimedOut));
                return Some(Err(Rejected::TimedOut));
            };
            if !matches!(waiter, Waiter::Caller(known) if known.will_wake(waker)) {
                _stale = Some(mem::replace(waiter, Waiter::Caller(waker.clone())));
            }
            None
        });
        if let Some(verdict) = verdict {
            self.stage = verdict.map_or_else(Stage::Refused, |()| Stage::Holding);
        }
    }

    /// How a wait that began at `since`, if it is measured, has ended.
    #[inline]
    pub(super) fn decision(&self, since: Option<Instant>) -> Result<(), Rejected> {
        match self.stage {
            Stage::Holding => self.shared.report(|| Event::Waited(since)),
            Stage::Refused(reason) => return Err(reason),
            _ => panic!("a limiter's future was polled after it ended"),
        }
        Ok(())
    }

    /// Gives up the slot or the place.
    #[inline]
    pub(super) fn release(&mut self) {
        match (self.stage, self.ending) {
            (Stage::Holding, Some(ending))
                if self.terms.is_none() && self.shared.release_fast(ending) =>
            {
                self.stage = Stage::Over;
                if *self.is_revocable.get_mut() {
                    self.shared.revocation.remove_listener();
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
        self.shared.edit(|state, _| {
            if was_revocable {
                self.shared.revocation.remove_listener();
            }
            if let Stage::Queued(ticket) = stage {
                withdrawn = state.admission.remove(ticket, None);
                if withdrawn.is_some() || state.verdict(ticket).is_err() {
                    return;
                }
            }
            state.admission.release(self.ending, self.terms());
        });
    }
}

impl<S: Deref<Target = Shared>> Drop for Claim<S> {
    #[inline]
    fn drop(&mut self) {
        self.release();
    }
}
