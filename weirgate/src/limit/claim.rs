//! A caller's way through a limiter: ask, queue, hold a slot, give it back.

use std::mem;
use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use tokio::time::Instant;

use super::admission::{Arrival, Patience};
use super::callers::{Caller, CallerKey, Stage as Listed};
use super::shared::{Pressure, Shared};
use super::state::Waiter;
use super::stats::Event;
use super::terms::Terms;
use crate::error::Rejected;
use crate::owner::Ending;
use crate::queue::Ticket;
use crate::watch::{Activity, Kind, Origin, Site, Stamp, probe};

#[derive(Clone, Copy)]
pub(super) enum Stage {
    /// With the limit on its wait, if the caller has one of its own.
    New(Option<Duration>),
    Queued(Ticket),
    Holding,
    Refused(Rejected),
    Over,
}

/// How a claim refers to its limiter: a `run` borrows it, and a permit shares it.
pub(super) trait SharedRef: Deref<Target = Shared> {
    const KIND: Kind;
}

impl SharedRef for &Shared {
    const KIND: Kind = Kind::Run;
}

impl SharedRef for Arc<Shared> {
    const KIND: Kind = Kind::Permit;
}

/// What one caller has of a limiter. Dropping it gives that up.
pub(super) struct Claim<S: SharedRef> {
    pub(super) shared: S,
    pub(super) stage: Stage,
    /// `None` if they are plain. They move to the limiter's list on arrival.
    terms: Option<Box<Terms>>,
    site: Site,
    /// Its place in the limiter's list of callers.
    key: Option<CallerKey>,
    /// The address of the waker in that list, or 0.
    listed_waker: usize,
    /// When it got its slot, if that is measured.
    held_since: Option<Instant>,
    /// How the slot is counted when it goes back. `None` while it is unused.
    pub(super) ending: Option<Ending>,
    /// Whether this is counted among the listeners for a revocation.
    pub(super) is_revocable: AtomicBool,
}

impl<S: SharedRef> Claim<S> {
    #[track_caller]
    #[inline]
    pub(super) fn new(shared: S, terms: &Terms) -> Self {
        let identified = shared.identify(terms);
        let terms = identified.as_ref().unwrap_or(terms);
        Self {
            shared,
            stage: Stage::New(terms.max_wait),
            terms: terms.boxed(),
            site: terms.site_or_caller(),
            key: None,
            listed_waker: 0,
            held_since: None,
            ending: None,
            is_revocable: AtomicBool::new(false),
        }
    }

    /// A `run` is pinned, and needs its id before it is listed. A permit moves, and is always listed.
    #[inline(always)]
    fn id(&self, key: Option<CallerKey>) -> Activity {
        match key.filter(|_| S::KIND == Kind::Permit) {
            Some(key) => Activity::at(&*self.shared).nth(key),
            None => Activity::at(self),
        }
    }

    #[inline(always)]
    fn caller(&self, key: CallerKey, stage: Listed, origin: Origin) -> Caller {
        Caller::new(stage, self.id(Some(key)), S::KIND, self.site, origin)
    }

    /// Takes a slot now, or is refused.
    #[inline]
    pub(super) fn try_now(&mut self) -> Result<(), Rejected> {
        if self.take_fast().is_none() {
            self.shared.shed(Pressure::Busy)?;
            self.arrive_locked(None, None);
        }
        self.decision(None)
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
        } else if self.arrive_locked(Some(waker.clone()), due) {
            self.refresh(waker, due);
        }
    }

    /// It waits only if it has a waker. True if that wait may be over already.
    #[inline(never)]
    fn arrive_locked(&mut self, mut waker: Option<Waker>, due: Option<Instant>) -> bool {
        let patience = waker.as_ref().map_or(Patience::None, |_| Patience::Slot);
        let (mut own_terms, origin) = (self.terms.take(), Origin::here());
        let mut may_be_decided = false;
        (self.stage, self.key) = self.shared.edit(|state, _| {
            let terms = own_terms.as_deref().unwrap_or(Terms::PLAIN);
            let (admission, callers) = (&mut state.admission, &mut state.callers);
            let (stage, key) = match admission.arrive(terms, patience) {
                Err(reason) => return (Stage::Refused(reason), None),
                Ok(Arrival::Granted) => {
                    let key = callers.insert(|key| self.caller(key, Listed::Holding, origin));
                    (Stage::Holding, key)
                }
                Ok(Arrival::MustWait) => {
                    may_be_decided = admission.may_decide_newcomer();
                    let key = callers.insert(|key| self.caller(key, Listed::Queued, origin));
                    let waiter = || Waiter::Caller(waker.take().expect("it is patient"), key);
                    let ticket = admission.enqueue(waiter, terms, due);
                    callers.list[key].ticket = ticket;
                    (Stage::Queued(ticket), key)
                }
            };
            callers.list[key].terms = own_terms.take();
            (stage, Some(key))
        });
        may_be_decided
    }

    /// Learns whether a wait is over, and leaves `waker` in the queue if it is not.
    #[inline]
    pub(super) fn refresh(&mut self, waker: &Waker, due: Option<Instant>) {
        let (Stage::Queued(ticket), Some(key)) = (self.stage, self.key) else {
            return;
        };
        let (mut _stale, now) = (None, Stamp::now());
        let mut state = self.shared.lock();
        match state.callers.list[key].stage() {
            Listed::Granted(_) | Listed::Holding => {
                state.callers.set_stage(key, Listed::Holding);
                state.callers.list[key].origin.since = now;
                self.stage = Stage::Holding;
            }
            Listed::Refused(reason) => self.stage = Stage::Refused(reason),
            Listed::Queued => {
                if let Some(Waiter::Caller(known, _)) = state.admission.waiter(ticket)
                    && !known.will_wake(waker)
                {
                    _stale = Some(mem::replace(known, waker.clone()));
                }
            }
            Listed::TakenBack => {
                drop(state);
                self.shared.edit(|state, _| state.requeue(key, waker, due));
                self.refresh(waker, due);
            }
        }
    }

    /// Ends a wait that has reached its limit, unless it has just been decided.
    pub(super) fn time_out(&mut self) {
        // It goes round again only if its slot had been taken back, and it is first in line.
        while let Stage::Queued(ticket) = self.stage {
            let reason = Rejected::TimedOut;
            self.shared
                .edit(|state, effects| state.refuse_waiter(ticket, reason, effects));
            self.refresh(Waker::noop(), None);
        }
    }

    /// How a wait that began at `since`, if it is measured, has ended.
    #[inline]
    pub(super) fn decision(&mut self, since: Option<Instant>) -> Result<(), Rejected> {
        match self.stage {
            Stage::Holding => {}
            Stage::Refused(reason) => {
                self.release();
                return Err(reason);
            }
            _ => panic!("a limiter's future was polled after it ended"),
        }
        if self.shared.is_metered() {
            self.held_since = Some(Instant::now());
            self.shared.report(|| Event::Waited(since));
        }
        Ok(())
    }

    /// Polls the work that holds the slot.
    #[inline(always)]
    pub(super) fn poll_work<T>(
        &mut self,
        cx: &mut Context<'_>,
        poll: impl FnOnce(&mut Context<'_>) -> Poll<T>,
    ) -> Poll<T> {
        let notes = probe::count_of_notes();
        let polled = probe::poll_work(self.id(self.key), cx, poll);
        if polled.is_pending() {
            self.list_holder();
            if self.listed_waker != 0 || probe::count_of_notes() != notes {
                probe::with_real_waker(cx, |cx| self.list_waker(cx.waker()));
            }
        }
        polled
    }

    /// Lists a holder that came by the fast path.
    #[inline]
    pub(super) fn list_holder(&mut self) {
        if self.key.is_none() && matches!(self.stage, Stage::Holding) {
            self.key = Some(self.insert_holder());
        }
    }

    #[inline(never)]
    fn insert_holder(&self) -> CallerKey {
        let origin = Origin::here();
        let caller = |key| self.caller(key, Listed::Holding, origin);
        self.shared.lock().callers.insert(caller)
    }

    #[inline(never)]
    fn list_waker(&mut self, waker: &Waker) {
        let address = waker.data().addr();
        if mem::replace(&mut self.listed_waker, address) != address {
            let waker = waker.clone();
            self.change_listing(|caller| caller.waker.replace(waker));
        }
    }

    /// What `change` gives is dropped outside the lock.
    pub(super) fn change_listing<R>(&self, change: impl FnOnce(&mut Caller) -> R) {
        if let Some(key) = self.key {
            let _former = change(&mut self.shared.lock().callers.list[key]);
        }
    }

    /// Gives up the slot or the place.
    #[inline]
    pub(super) fn release(&mut self) {
        match (mem::replace(&mut self.stage, Stage::Over), self.key) {
            (Stage::Holding, None) if !*self.is_revocable.get_mut() && self.release_fast() => {}
            (Stage::Holding, _) | (_, Some(_)) => self.release_locked(),
            _ => return,
        }
        if let Some(since) = self.held_since.filter(|_| self.ending.is_some()) {
            self.shared.report(|| Event::Held(since.elapsed()));
        }
    }

    #[inline(always)]
    fn release_fast(&self) -> bool {
        self.ending
            .is_some_and(|ending| self.shared.release_fast(ending))
    }

    #[inline(never)]
    fn release_locked(&mut self) {
        let mut state = self.shared.lock();
        if *self.is_revocable.get_mut() {
            self.shared.revocation.remove_listener();
        }
        let caller = self.key.take().map(|key| state.callers.remove(key));
        let terms = caller.as_ref().map_or(Terms::PLAIN, Caller::terms);
        let is_plain = caller.as_ref().is_none_or(|it| it.terms.is_none());
        let ending = self
            .ending
            .filter(|_| is_plain && state.fast_slots.is_some());
        let mut state = Some(state);
        if ending.is_some_and(|ending| self.shared.release_fast_and(ending, || state = None)) {
            return;
        }
        let mut _withdrawn = None;
        self.shared
            .edit_locked(state.expect("not released"), |state| match &caller {
                Some(caller) if caller.stage() == Listed::Queued => {
                    _withdrawn = state.admission.remove(caller.ticket, None);
                }
                Some(caller) if caller.stage() == Listed::TakenBack => {
                    state.admission.unstarted.withdrawn += 1;
                }
                Some(caller) if !caller.has_slot() => {}
                _ => state.admission.release(self.ending, terms),
            });
    }
}

impl<S: SharedRef> Drop for Claim<S> {
    #[inline]
    fn drop(&mut self) {
        self.release();
    }
}
