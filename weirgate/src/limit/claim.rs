//! A caller's way through a limiter: ask, queue, hold a slot, give it back.

use std::mem;
use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use tokio::time::Instant;

use super::admission::{Arrival, Grant, Patience};
use super::grants::SharedTerms;
use super::shared::{Pressure, Shared};
use super::state::{State, Verdict, Waiter};
use super::stats::Event;
use super::terms::{Key, Terms};
use crate::error::Rejected;
use crate::owner::{Ending, is_expiring};
use crate::queue::Ticket;
use crate::task::{Hold, JobQueue};
use crate::watch::probe::{self, Need, Waiting};
use crate::watch::{Activity, Record, Site};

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
    const IS_RUN: bool;
}

impl SharedRef for &Shared {
    const IS_RUN: bool = true;
}

impl SharedRef for Arc<Shared> {
    const IS_RUN: bool = false;
}

/// What one caller has of a limiter. Dropping it gives that up.
pub(super) struct Claim<S: SharedRef> {
    pub(super) shared: S,
    pub(super) stage: Stage,
    terms: SharedTerms,
    site: Site,
    /// A `run` that gets its slot at once has none until it first returns `Pending`.
    pub(super) record: Option<Record>,
    nesting: Option<Box<Nesting>>,
    hold: Hold,
    is_wait_reported: bool,
    /// How the slot is counted when it goes back. `None` while it is unused.
    pub(super) ending: Option<Ending>,
    /// Whether this is counted among the listeners for a revocation.
    pub(super) is_revocable: AtomicBool,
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
    pub(super) fn new(shared: S, terms: &Terms) -> Self {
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
    pub(super) fn try_now(&mut self) -> Result<(), Rejected> {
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
    pub(super) fn take_fast(&mut self) -> Option<u64> {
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
    pub(super) fn arrive(&mut self, waker: &Waker, due: Option<Instant>) {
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
    pub(super) fn refresh(&mut self, waker: &Waker, due: Option<Instant>) {
        match self.stage {
            Stage::Queued(ticket) if self.shared.grants.take(ticket) => self.end_wait(Ok(())),
            Stage::Queued(ticket) => self.check(ticket, Some(waker), due),
            _ => {}
        }
    }

    /// Looks at the place in the queue: stays there with `waker`, or times out if there is none.
    #[inline(never)]
    pub(super) fn check(&mut self, ticket: Ticket, waker: Option<&Waker>, due: Option<Instant>) {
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

    /// Gives back slots that were not used, and waits out a `pause` of a key, or of all, in
    /// the place of `ticket`.
    pub(super) fn put_back(
        &mut self,
        ticket: Ticket,
        pause: impl FnOnce(&Terms) -> (Key, Duration),
        due: Option<Instant>,
        places: usize,
        waker: &Waker,
    ) {
        let (hold, terms) = (mem::replace(&mut self.hold, Hold::Plain), self.terms());
        let (key, time) = pause(terms);
        let waiter = Waiter::Caller(waker.clone(), self.terms.clone());
        let queued = self.shared.edit(|state, effects| {
            state.pause(&self.shared.grants, key, time);
            state.admission.undo_start(terms, &hold);
            if !state.admission.may_start_by(terms, due) {
                state.admission.unstarted.count_refusal(Rejected::Throttled);
                return Err(Rejected::Throttled);
            }
            state.admission.requeue(ticket, waiter, terms, due)?;
            state.bound_throttled(terms, places, effects);
            Ok(())
        });
        self.end_record();
        self.stage = queued.map_or_else(Stage::Refused, |()| Stage::Queued(ticket));
        self.record = queued.is_ok().then(|| self.new_record(true));
    }

    /// Leaves unused slots as a grant to `ticket`, which is taken back if nobody comes for it.
    pub(super) fn set_aside(&mut self, ticket: Ticket) {
        let hold = mem::replace(&mut self.hold, Hold::Plain);
        self.shared.edit(|state, _| {
            let grant = state.admission.grant_again(self.terms(), &hold);
            let cells = &self.shared.grants;
            state
                .grants
                .insert(cells, ticket, self.terms.clone(), grant);
        });
        self.stage = Stage::Queued(ticket);
    }

    /// Takes up slots that were set aside, even in a pause that has begun since. False if they are gone.
    pub(super) fn take_up(&mut self, ticket: Ticket) -> bool {
        let hold = self.shared.edit(|state, _| {
            let (_, grant) = state.grants.take(&self.shared.grants, ticket)?;
            Some(start(state, grant, self.terms()))
        });
        hold.map(|hold| (self.hold, self.stage) = (hold, Stage::Holding))
            .is_some()
    }

    /// Gives back slots that were not used, and counts the work as refused.
    pub(super) fn refuse(&mut self, reason: Rejected) {
        self.shared.edit(|state, _| {
            state.admission.undo_start(self.terms(), &self.hold);
            state.admission.unstarted.count_refusal(reason);
        });
        self.end_wait(Err(reason));
    }

    /// See [`State::bound_throttled`].
    pub(super) fn bound_throttled(&self, places: usize) {
        if places < usize::MAX && self.shared.lock().admission.queued() > places {
            self.shared
                .edit(|state, effects| state.bound_throttled(self.terms(), places, effects));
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

    /// What the caller waits for, while it is queued.
    pub(super) fn need(&self) -> Need {
        let (Stage::Queued(ticket), Some(record)) = (self.stage, &self.record) else {
            return Need::Unknown;
        };
        let (since, site) = (record.since(), self.site);
        self.shared.need(Waiting {
            since,
            ticket,
            site,
        })
    }

    /// How a wait that began at `since`, if it is measured, has ended.
    #[inline(always)]
    pub(super) fn decision(&mut self, since: Option<Instant>) -> Result<(), Rejected> {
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

    /// A `run` is pinned, and needs an id before it has a record.
    #[inline(always)]
    fn id(&self) -> Activity {
        match &self.record {
            Some(record) if !S::IS_RUN => record.id(),
            _ => Activity::at(self),
        }
    }

    #[inline(never)]
    fn new_record(&self, is_waiting: bool) -> Record {
        let id = S::IS_RUN.then(|| self.id());
        Record::new(Activity::at(&*self.shared), id, self.site, is_waiting)
    }

    /// Shows a holder that did not wait in dumps.
    #[inline]
    pub(super) fn record_holder(&mut self) {
        if self.record.is_none() && matches!(self.stage, Stage::Holding) {
            self.record = Some(self.new_record(false));
        }
    }

    /// Polls the work that holds the slot.
    #[inline(always)]
    pub(super) fn poll_work<T>(
        &mut self,
        cx: &mut Context<'_>,
        poll: impl FnOnce(&mut Context<'_>) -> Poll<T>,
    ) -> Poll<T> {
        let notes = probe::count_of_notes();
        let polled = probe::poll_work(self.id(), cx, poll);
        if polled.is_pending() {
            self.record_holder();
            if self.nesting.is_some() || probe::count_of_notes() != notes {
                self.note_nesting(cx);
            }
        }
        polled
    }

    /// Leaves a waker with the limiter, so that the watchdog can ask what the work waits for.
    #[inline(never)]
    fn note_nesting(&mut self, cx: &mut Context<'_>) {
        probe::with_real_waker(cx, |cx| {
            let waker = cx.waker().data().addr();
            if self.nesting.as_ref().is_some_and(|it| it.waker == waker) {
                return;
            }
            let holder = Need::Work(self.id(), Some(cx.waker().clone()));
            let mut state = self.shared.lock();
            let _stale = self
                .nesting
                .as_ref()
                .map(|it| state.nested.remove(it.ticket));
            let ticket = state.nested.push((holder, self.terms.clone()));
            drop(state);
            self.nesting = Some(Box::new(Nesting { ticket, waker }));
        });
    }

    pub(super) fn set_cost(&mut self, cost: u64) {
        if let Hold::Started(start) = &mut self.hold {
            self.shared
                .edit(|state, _| state.admission.quotas().set_cost(start, cost));
        }
    }

    /// Gives up the slot or the place.
    #[inline(always)]
    pub(super) fn release(&mut self) {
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
    fn end_record(&mut self) {
        self.record.take().into_iter().for_each(Record::recycle);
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
