//! A caller's way through a limiter: ask, queue, hold a slot, give it back.

mod put_back;
mod watched;

use std::mem;
use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::task::Waker;
use std::time::Duration;

use tokio::time::Instant;

use crate::error::Rejected;
use crate::limit::admission::{Arrival, Grant, Patience};
use crate::limit::grants::SharedTerms;
use crate::limit::shared::{Pressure, Shared};
use crate::limit::state::{State, Verdict, Waiter};
use crate::limit::stats::Event;
use crate::limit::terms::Terms;
use crate::owner::{Ending, is_expiring};
use crate::queue::Ticket;
use crate::task::Hold;
use crate::watch::{Record, Site};

#[derive(Clone, Copy)]
pub(in crate::limit) enum Stage {
    /// With the limit on its wait, if the caller has one of its own.
    New(Option<Duration>),
    Queued(Ticket),
    Holding,
    Refused(Rejected),
    Over,
}

/// How a claim refers to its limiter: a `run` borrows it, and a permit shares it.
pub(in crate::limit) trait SharedRef: Deref<Target = Shared> {
    const IS_RUN: bool;
}

impl SharedRef for &Shared {
    const IS_RUN: bool = true;
}

impl SharedRef for Arc<Shared> {
    const IS_RUN: bool = false;
}

/// What one caller has of a limiter. Dropping it gives that up.
pub(in crate::limit) struct Claim<S: SharedRef> {
    pub(in crate::limit) shared: S,
    pub(in crate::limit) stage: Stage,
    terms: SharedTerms,
    site: Site,
    /// A `run` that gets its slot at once has none until it first returns `Pending`.
    pub(in crate::limit) record: Option<Record>,
    nesting: Option<Box<Nesting>>,
    hold: Hold,
    is_wait_reported: bool,
    /// How the slot is counted when it goes back. `None` while it is unused.
    pub(in crate::limit) ending: Option<Ending>,
    /// Whether this is counted among the listeners for a revocation.
    pub(in crate::limit) is_revocable: AtomicBool,
}

/// For a holder whose work has waited for something of ours, and so may be part of a deadlock.
struct Nesting {
    /// Its place among the limiter's nested holders.
    ticket: Ticket,
    /// The address of the waker that is kept there.
    waker: usize,
}

impl<S: SharedRef> Claim<S> {
    #[track_caller]
    #[inline(always)]
    pub(in crate::limit) fn new(shared: S, terms: &Terms) -> Self {
        Self {
            stage: Stage::New(terms.max_wait),
            terms: shared.keep(terms),
            site: terms.site_or_caller(),
            shared,
            record: None,
            nesting: None,
            hold: Hold::Plain,
            is_wait_reported: false,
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
    pub(in crate::limit) fn try_now(&mut self) -> Result<(), Rejected> {
        if self.take_fast().is_none() {
            self.shared.shed(Pressure::Busy)?;
            self.try_locked()?;
        }
        self.decision(None)
    }

    #[inline(never)]
    fn try_locked(&mut self) -> Result<(), Rejected> {
        let terms = self.terms();
        self.hold = self.shared.edit(|state, _| {
            match state.admission.arrive(terms, Patience::None)? {
                Arrival::Granted(grant) => Ok(start(state, grant, terms)),
                Arrival::MustWait => Err(Rejected::Full),
            }
        })?;
        self.stage = Stage::Holding;
        Ok(())
    }

    /// See [`Shared::take_fast`].
    #[inline(always)]
    pub(in crate::limit) fn take_fast(&mut self) -> Option<u64> {
        if self.terms.is_some() {
            return None;
        }
        let ended = self
            .shared
            .take_fast()
            .or_else(|| self.shared.take_rated(&mut self.hold))?;
        (self.stage, self.is_wait_reported) = (Stage::Holding, true);
        Some(ended)
    }

    /// Takes a slot, joins the queue until `due`, or is refused.
    #[inline]
    pub(in crate::limit) fn arrive(&mut self, waker: &Waker, due: Option<Instant>) {
        if self.terms.is_none() && self.shared.shed(Pressure::Full).is_err() {
            self.stage = Stage::Refused(Rejected::Full);
            return;
        }
        let (terms, mut may_be_decided) = (self.terms.as_deref().unwrap_or(Terms::PLAIN), false);
        self.stage = self.shared.edit(|state, _| {
            match state.admission.arrive(terms, Patience::Until(due)) {
                Ok(Arrival::Granted(grant)) => {
                    self.hold = start(state, grant, terms);
                    return Stage::Holding;
                }
                Ok(Arrival::MustWait) => may_be_decided = state.admission.may_decide_newcomer(),
                Err(reason) => return Stage::Refused(reason),
            }
            let waiter = || Waiter::Caller(waker.clone(), self.terms.clone());
            Stage::Queued(state.admission.enqueue(waiter, terms, due))
        });
        if let Stage::Queued(_) = self.stage {
            self.record = Some(self.new_record(true));
            if may_be_decided {
                self.refresh(waker, due);
            }
        }
    }

    /// Learns whether a wait is over, and leaves `waker` in the queue if it is not.
    #[inline]
    pub(in crate::limit) fn refresh(&mut self, waker: &Waker, due: Option<Instant>) {
        match self.stage {
            Stage::Queued(ticket) if self.shared.grants.take(ticket) => self.end_wait(Ok(())),
            Stage::Queued(ticket) => self.check(ticket, Some(waker), due),
            _ => {}
        }
    }

    /// Looks at the place in the queue: stays there with `waker`, or times out if there is none.
    #[inline(never)]
    pub(in crate::limit) fn check(
        &mut self,
        ticket: Ticket,
        waker: Option<&Waker>,
        due: Option<Instant>,
    ) {
        let (mut _stale_waker, mut _stale_waiter, mut has_returned) = (None, None, false);
        let mut hold = Hold::Plain;
        if waker.is_none() {
            // A waiter that is due at the same instant is in time.
            self.shared.edit(|_, _| ());
        }
        let verdict = self
            .shared
            .edit(|state, _| match (state.admission.waiter(ticket), waker) {
                (Some(Waiter::Caller(known, _)), Some(waker)) => {
                    _stale_waker =
                        (!known.will_wake(waker)).then(|| mem::replace(known, waker.clone()));
                    None
                }
                (Some(_), _) => {
                    _stale_waiter = state.admission.remove(ticket, Some(Rejected::TimedOut));
                    Some(Err(Rejected::TimedOut))
                }
                (None, _) => match state.verdict(&self.shared.grants, ticket) {
                    Verdict::Granted(grant) if !state.admission.is_barred(self.terms()) => {
                        hold = start(state, grant, self.terms());
                        Some(Ok(()))
                    }
                    Verdict::Refused(reason) => Some(Err(reason)),
                    verdict => {
                        if let Verdict::Granted(grant) = verdict {
                            state.admission.take_back(self.terms(), grant);
                        }
                        has_returned = true;
                        let waiter = Waiter::Caller(
                            waker.unwrap_or(Waker::noop()).clone(),
                            self.terms.clone(),
                        );
                        state
                            .admission
                            .requeue(ticket, waiter, self.terms(), due)
                            .err()
                            .map(Err)
                    }
                },
            });
        self.hold = hold;
        match verdict {
            Some(verdict) => self.end_wait(verdict),
            None if has_returned => self.check(ticket, waker, due),
            None => {}
        }
    }

    #[inline]
    fn end_wait(&mut self, verdict: Result<(), Rejected>) {
        self.stage = verdict.map_or_else(Stage::Refused, |()| Stage::Holding);
        match verdict {
            Ok(()) => self.record.iter().for_each(Record::end_wait),
            Err(_) => self.end_record(),
        }
    }

    /// How a wait that began at `since`, if it is measured, has ended.
    #[inline(always)]
    pub(in crate::limit) fn decision(&mut self, since: Option<Instant>) -> Result<(), Rejected> {
        match self.stage {
            Stage::Holding if self.shared.is_metered() => self.report_start(since),
            Stage::Holding => {}
            Stage::Refused(reason) => return Err(reason),
            _ => panic!("a limiter's future was polled after it ended"),
        }
        Ok(())
    }

    #[inline(never)]
    fn report_start(&mut self, since: Option<Instant>) {
        let now = self.hold.since().unwrap_or_else(Instant::now);
        if let Hold::Plain = self.hold {
            self.hold = Hold::Timed(now);
        }
        if !self.is_wait_reported {
            self.shared
                .report(|| Event::Waited(since.map_or(Duration::ZERO, |it| now - it)));
        }
    }

    pub(in crate::limit) fn set_cost(&mut self, cost: u64) {
        if let Hold::Started(start) = &mut self.hold {
            self.shared
                .edit(|state, _| state.admission.quotas().set_cost(start, cost));
        }
    }

    /// Gives up the slot or the place.
    #[inline(always)]
    pub(in crate::limit) fn release(&mut self) {
        let is_success = || self.ending == Some(Ending::Completed) && !is_expiring();
        let has_no_news = !matches!(self.hold, Hold::Started(_)) || is_success();
        let is_plain = self.terms.is_none() && self.nesting.is_none() && has_no_news;
        match (&self.stage, self.ending) {
            (Stage::Holding, Some(ending))
                if is_plain && self.shared.release_fast(ending, &self.hold) =>
            {
                self.stage = Stage::Over;
                if *self.is_revocable.get_mut() {
                    self.shared.revocation.remove_listener();
                }
            }
            (Stage::Holding | Stage::Queued(..), _) => self.release_locked(),
            _ => return,
        }
        if self.record.is_some() {
            self.end_record();
        }
    }

    #[inline(never)]
    fn release_locked(&mut self) {
        let queued = match self.stage {
            Stage::Queued(ticket) => Some(ticket),
            _ => None,
        };
        self.stage = Stage::Over;
        let (was_revocable, nesting) = (*self.is_revocable.get_mut(), self.nesting.take());
        let (mut withdrawn, mut _nested, mut hold) = (None, None, self.hold);
        self.shared.edit(|state, _| {
            if was_revocable {
                self.shared.revocation.remove_listener();
            }
            if let Some(nesting) = &nesting {
                _nested = state.nested.remove(nesting.ticket);
            }
            if let Some(ticket) = queued {
                withdrawn = state.admission.remove(ticket, None);
                if withdrawn.is_some() {
                    return;
                }
                match state.verdict(&self.shared.grants, ticket) {
                    Verdict::Granted(grant) => hold = grant.into(),
                    Verdict::Refused(_) => return,
                    Verdict::TakenBack => return state.admission.unstarted.withdrawn += 1,
                }
            }
            state
                .admission
                .release(self.ending, self.terms(), &hold, is_expiring());
        });
        if let Some(since) = hold.since().filter(|_| self.ending.is_some()) {
            self.shared.report(|| Event::Held(since.elapsed()));
        }
    }
}

/// A caller starts as soon as it learns of its grant.
#[inline(always)]
fn start(state: &mut State, grant: Grant, terms: &Terms) -> Hold {
    match grant.is_reserved {
        true => Hold::Started(state.admission.start(terms)),
        false => Hold::Plain,
    }
}

impl<S: SharedRef> Drop for Claim<S> {
    #[inline]
    fn drop(&mut self) {
        if !matches!(self.stage, Stage::Over) {
            self.release();
        }
    }
}
