//! The limiter's accounts, and every decision about who starts. It knows nothing of tasks.
//!
//! 1. Once [`next`](Admission::next) gives `None`, each waiter is held by its key's quotas, or is not
//!    ahead of one that does not fit in the free slots or is held by the limiter's quotas.
//! 2. A slot passes straight to the next waiter, so a newcomer cannot take it first.
//! 3. Only the first `capacity` waiters are admitted. Any behind them wait for room, and get it in
//!    turn as the queue moves up. A newcomer finds the queue full meanwhile.
//! 4. Time alone can make a waiter due, but not before [`next_due`](Admission::next_due).

use std::time::Duration;

use tokio::time::Instant;

use super::adaptive::Adaptive;
use super::fairness::{Fairness, Held};
use super::quota::{Ahead, Amount, Quotas};
use super::stats::{Stats, Totals};
use super::supply::Demand;
use super::terms::{Key, Terms};
use crate::clock::has_passed;
use crate::error::Rejected;
use crate::owner::{Ending, Endings};
use crate::queue::{Queue, Ticket};
use crate::task::{Hold, Start};

/// What a newcomer will wait for.
#[derive(Clone, Copy)]
pub(super) enum Patience {
    None,
    /// Its turn, until its `max_wait` ends.
    Until(Option<Instant>),
}

/// The answer to a newcomer that is not refused.
pub(super) enum Arrival {
    Granted(Grant),
    MustWait,
}

/// Work has its slots. If it has reserved quotas too, it has to say when it [starts](Admission::start).
#[derive(Clone, Copy)]
pub(super) struct Grant {
    pub(super) is_reserved: bool,
}

struct Waiter<W> {
    who: W,
    /// When its `max_wait` ends.
    due: Option<Instant>,
    waits_for_room: bool,
}

type Decided<W> = (Ticket, W, Result<Grant, Rejected>);

// What changes with each call comes first, so that few cache lines pass between cores.
#[repr(C)]
pub(super) struct Admission<W> {
    queue: Queue<Waiter<W>>,
    /// Slots in use.
    pub(super) active: usize,
    /// Counts the slots that were taken or freed.
    pub(super) moves: u64,
    /// Counts the newcomers that had to wait or found the queue full.
    pub(super) held_up: u64,
    pub(super) endings: Endings,
    /// The counts of work that never started.
    pub(super) unstarted: Totals,
    pub(super) limit: usize,
    pub(super) capacity: usize,
    pub(super) is_closed: bool,
    /// Whether a shutdown has ended its grace.
    pub(super) is_stopping: bool,
    /// Whether the limit may rise at any time, as that of a fleet's member does.
    pub(super) is_set_from_outside: bool,
    /// The larger limit that `limit` is leased from, or 0.
    pub(super) whole_limit: usize,
    /// Whether that is out of reach.
    pub(super) is_unavailable: bool,
    /// Work that was admitted, gave its slot back and may return.
    pub(super) set_aside: usize,
    /// Exists only while work with a weight, a cost, a priority or a key does.
    fairness: Option<Box<Fairness>>,
    adaptive: Option<Box<Adaptive>>,
    quotas: Option<Box<Quotas>>,
    /// The last index, for its memory.
    spare_fairness: Option<Box<Fairness>>,
}

impl<W> Admission<W> {
    pub(super) fn new(
        limit: usize,
        capacity: usize,
        adaptive: Option<Adaptive>,
        quotas: Quotas,
    ) -> Self {
        Self {
            active: 0,
            moves: 0,
            held_up: 0,
            is_set_from_outside: false,
            whole_limit: 0,
            is_unavailable: false,
            limit,
            capacity,
            is_closed: false,
            is_stopping: false,
            set_aside: 0,
            queue: Queue::default(),
            fairness: None,
            spare_fairness: None,
            adaptive: adaptive.map(Box::new),
            quotas: (!quotas.are_void()).then(|| Box::new(quotas)),
            endings: Endings::default(),
            unstarted: Totals::default(),
        }
    }

    /// Decides on a newcomer. One that must wait is to be queued next.
    #[inline(always)]
    pub(super) fn arrive(
        &mut self,
        terms: &Terms,
        patience: Patience,
    ) -> Result<Arrival, Rejected> {
        let arrival = self.decide(terms, patience);
        match arrival {
            Ok(Arrival::MustWait) => self.held_up += 1,
            Ok(Arrival::Granted(_)) => {}
            Err(reason) => {
                self.held_up += u64::from(reason == Rejected::Full);
                self.unstarted.count_refusal(reason);
            }
        }
        arrival
    }

    #[inline(always)]
    fn decide(&mut self, terms: &Terms, patience: Patience) -> Result<Arrival, Rejected> {
        let is_returning = terms.is_returning && !self.is_stopping;
        if self.is_closed && !is_returning {
            return Err(Rejected::Closed);
        }
        if self.is_unavailable {
            return Err(Rejected::Unavailable);
        }
        self.index_for(terms);
        if self.adaptive.is_some() && self.limit > 0 && !(self.queue.is_empty() && self.fits(terms))
        {
            self.hold_back();
        }
        let may_start = match self.quotas.is_some() {
            true => self.passes_quotas(terms)?,
            false => self.queue.is_empty(),
        };
        if may_start && self.fits(terms) {
            return Ok(Arrival::Granted(self.occupy(None, terms)));
        }
        match patience {
            Patience::Until(Some(due))
                if self.quotas.is_some() && self.is_throttled_past(terms, due) =>
            {
                Err(Rejected::Throttled)
            }
            Patience::Until(_) if is_returning || terms.waits_for_room || !self.is_full() => {
                Ok(Arrival::MustWait)
            }
            _ => Err(self.refusal_for(terms)),
        }
    }

    /// Whether a newcomer passes the quotas, and has nobody before it but those whom other keys hold.
    fn passes_quotas(&mut self, terms: &Terms) -> Result<bool, Rejected> {
        let is_first = match &self.fairness {
            Some(fairness) => fairness.next().is_none() && fairness.next_of(terms.key).is_none(),
            None => self.queue.is_empty(),
        };
        let quotas = self.quotas.as_mut().expect("there are quotas");
        quotas.check_newcomer(terms)?;
        Ok(is_first
            && quotas.key_hold(terms, false).is_none()
            && quotas.hold(terms, false).is_none())
    }

    fn is_throttled_past(&mut self, terms: &Terms, due: Instant) -> bool {
        let wait = self.ready_in(terms);
        !wait.is_zero() && wait > due.saturating_duration_since(Instant::now())
    }

    /// Why there is no place for this work.
    fn refusal_for(&mut self, terms: &Terms) -> Rejected {
        let is_throttled = self.quotas.as_mut().is_some_and(|quotas| {
            quotas.throttled_until.is_some() || !quotas.ready_in(terms, Ahead::default()).is_zero()
        });
        match is_throttled {
            true => Rejected::Throttled,
            false => Rejected::Full,
        }
    }

    /// The least time until the quotas let such work start, if it came now.
    pub(super) fn ready_in(&mut self, terms: &Terms) -> Duration {
        let ahead = match &self.fairness {
            Some(fairness) => fairness.ahead_of(terms),
            None => {
                // It may pass these by its priority, or by having a key of its own.
                let is_behind =
                    terms.priority < super::Priority::Normal || !terms.may_pass_others();
                let starts = self.queue.len() as u64 * u64::from(is_behind);
                let all = Amount {
                    starts,
                    cost: starts.into(),
                };
                Ahead {
                    all,
                    of_key: Amount::default(),
                }
            }
        };
        self.quotas
            .as_mut()
            .map_or(Duration::ZERO, |it| it.ready_in(terms, ahead))
    }

    #[inline(never)]
    fn hold_back(&mut self) {
        if let Some(adaptive) = &mut self.adaptive {
            adaptive.hold_back();
            self.limit = adaptive.limit();
        }
    }

    #[inline]
    pub(super) fn is_adaptive(&self) -> bool {
        self.adaptive.is_some()
    }

    /// Whether a newcomer that finds no slot has to be seen under the lock all the same.
    #[inline]
    pub(super) fn minds_refusals(&self) -> bool {
        self.is_closed || self.is_unavailable || self.adaptive.is_some() || self.quotas.is_some()
    }

    #[inline]
    pub(super) fn has_quotas(&self) -> bool {
        self.quotas.is_some()
    }

    /// The quotas, which a pause or a first rate makes.
    pub(super) fn quotas(&mut self) -> &mut Quotas {
        self.quotas.get_or_insert_default()
    }

    #[inline]
    fn index_for(&mut self, terms: &Terms) {
        if terms.needs_fairness() && self.fairness.is_none() {
            let waiters = self
                .queue
                .iter()
                .map(|(ticket, it)| (ticket, it.waits_for_room));
            let mut fairness = self.spare_fairness.take().unwrap_or_default();
            fairness.take_over(self.active, waiters);
            self.fairness = Some(fairness);
        }
    }

    /// Puts a waiter whose slot was [taken back](Self::take_back) in its old place, if need be past
    /// the queue's capacity.
    pub(super) fn requeue(
        &mut self,
        ticket: Ticket,
        who: W,
        terms: &Terms,
        due: Option<Instant>,
    ) -> Result<(), Rejected> {
        let is_open = if self.is_closed {
            Err(Rejected::Cancelled)
        } else if self.is_unavailable {
            Err(Rejected::Unavailable)
        } else {
            Ok(())
        };
        is_open
            .and_then(|()| {
                self.quotas
                    .as_mut()
                    .map_or(Ok(()), |it| it.check_newcomer(terms))
            })
            .inspect_err(|&reason| self.unstarted.count_refusal(reason))?;
        self.index_for(terms);
        // It had its slot in time, so it may still take one that is free.
        let due = due.filter(|_| !self.fits(terms));
        self.held_up += 1;
        let waits_for_room = terms.waits_for_room;
        self.queue.put_back(
            ticket,
            Waiter {
                who,
                due,
                waits_for_room,
            },
        );
        self.count_queued(ticket, terms);
        Ok(())
    }

    #[inline(always)]
    pub(super) fn enqueue(
        &mut self,
        who: impl FnOnce() -> W,
        terms: &Terms,
        due: Option<Instant>,
    ) -> Ticket {
        let waits_for_room = terms.waits_for_room;
        let ticket = self.queue.push_with(|| Waiter {
            who: who(),
            due,
            waits_for_room,
        });
        self.count_queued(ticket, terms);
        ticket
    }

    #[inline(always)]
    fn count_queued(&mut self, ticket: Ticket, terms: &Terms) {
        if let Some(fairness) = &mut self.fairness {
            fairness.enqueue(ticket, *terms);
            fairness.newcomer = Some(ticket).filter(|_| !terms.waits_for_room);
        }
        if let Some(adaptive) = &mut self.adaptive {
            adaptive.enqueue(ticket, terms);
        }
        if let Some(quotas) = &mut self.quotas {
            quotas.count_waiter(terms, 1);
        }
    }

    pub(super) fn new_ticket(&mut self) -> Ticket {
        self.queue.new_ticket()
    }

    /// Takes back the slots of work that did not start after all.
    pub(super) fn undo_start(&mut self, terms: &Terms, hold: &Hold) {
        self.end_quotas(None, terms, hold, false);
        self.vacate(None, terms);
    }

    /// Whether the quotas may let such work start by `due`, if it is first in line.
    pub(super) fn may_start_by(&mut self, terms: &Terms, due: Option<Instant>) -> bool {
        let wait = self.quotas().ready_in(terms, Ahead::default());
        due.is_none_or(|due| wait <= due.saturating_duration_since(Instant::now()))
    }

    /// The waiter that has to go, if such work is throttled and more than `places` wait.
    pub(super) fn throttled_beyond(&mut self, terms: &Terms, places: usize) -> Option<Ticket> {
        if self.queue.len() <= places || self.refusal_for(terms) != Rejected::Throttled {
            return None;
        }
        match &mut self.fairness {
            Some(fairness) => Some(fairness.next_to_evict()?.0),
            None => Some(self.tickets_after(places).into_iter().rfind(|it| !it.1)?.0),
        }
    }

    pub(super) fn waiter(&mut self, ticket: Ticket) -> Option<&mut W> {
        self.queue.get_mut(ticket).map(|waiter| &mut waiter.who)
    }

    /// Takes a waiter out of the queue: refused for `reason`, or else withdrawn.
    pub(super) fn remove(&mut self, ticket: Ticket, reason: Option<Rejected>) -> Option<W> {
        let waiter = self.queue.remove(ticket)?;
        self.count_removed(ticket, reason);
        Some(waiter.who)
    }

    fn count_removed(&mut self, ticket: Ticket, reason: Option<Rejected>) {
        let terms = self.fairness.as_mut().and_then(|it| it.dequeue(ticket));
        if let Some((quotas, terms)) = self.quotas.as_mut().zip(terms) {
            quotas.count_waiter(&terms, -1);
        }
        if let Some(adaptive) = &mut self.adaptive {
            adaptive.dequeue(ticket);
        }
        match reason {
            Some(reason) => self.unstarted.count_refusal(reason),
            None => self.unstarted.withdrawn += 1,
        }
    }

    /// The next waiter whose wait is over, and whether it has its slots. Call it after each change
    /// until it gives `None`.
    #[inline(always)]
    pub(super) fn next(&mut self) -> Option<Decided<W>> {
        if self.fairness.is_some() || (self.quotas.is_some() && !self.queue.is_empty()) {
            return self.next_in_full();
        }
        if self.active >= self.limit {
            return None;
        }
        let (ticket, waiter) = self.queue.pop()?;
        Some((
            ticket,
            waiter.who,
            self.grant(ticket, waiter.due, Terms::PLAIN),
        ))
    }

    #[inline(never)]
    fn next_in_full(&mut self) -> Option<Decided<W>> {
        if let Some(ticket) = self.next_behind_open_breaker() {
            return self.refuse(ticket, Rejected::Open);
        }
        if let Some((ticket, terms)) = self
            .next_unthrottled()
            .filter(|(_, terms)| self.fits(terms))
        {
            let waiter = self.queue.remove(ticket)?;
            return Some((ticket, waiter.who, self.grant(ticket, waiter.due, &terms)));
        }
        let fairness = self.fairness.as_mut()?;
        let is_newcomer_queued = fairness
            .newcomer
            .take()
            .is_some_and(|it| fairness.terms(it).is_some());
        if is_newcomer_queued && self.queue.len() > self.capacity {
            let (ticket, terms) = fairness.next_to_evict()?;
            let reason = self.refusal_for(&terms);
            return self.refuse(ticket, reason);
        }
        // Building the index takes a pass over the queue, so it is kept until that is empty.
        self.spare_fairness = self
            .fairness
            .take_if(|it| self.queue.is_empty() && !it.is_needed());
        None
    }

    fn refuse(&mut self, ticket: Ticket, reason: Rejected) -> Option<Decided<W>> {
        Some((ticket, self.remove(ticket, Some(reason))?, Err(reason)))
    }

    fn next_behind_open_breaker(&mut self) -> Option<Ticket> {
        let quotas = self.quotas.as_mut()?;
        if !self.queue.is_empty() && quotas.refuse_all() {
            return Some(self.queue.first_ticket());
        }
        while let Some(&key) = quotas.refusing_keys.last() {
            if let Some(ticket) = self.fairness.as_ref().and_then(|it| it.next_of(Some(key))) {
                return Some(ticket);
            }
            quotas.refusing_keys.pop();
        }
        None
    }

    /// The waiter whose turn it is, if it passes the quotas. Keys that do not are set aside on the way.
    fn next_unthrottled(&mut self) -> Option<(Ticket, Terms)> {
        let Some(quotas) = &mut self.quotas else {
            return self.fairness.as_ref()?.next();
        };
        quotas.throttled_until = None;
        let next = match &mut self.fairness {
            Some(fairness) => {
                fairness.end_holds(|| quotas.now());
                loop {
                    let next = fairness.next()?;
                    match quotas.key_hold(&next.1, true) {
                        Some(hold) => fairness.hold(next.1.key, hold),
                        None => break next,
                    }
                }
            }
            None => (self.queue.first_ticket(), *Terms::PLAIN),
        };
        quotas.throttled_until = quotas.hold(&next.1, true);
        quotas.throttled_until.is_none().then_some(next)
    }

    #[inline(always)]
    fn grant(
        &mut self,
        ticket: Ticket,
        due: Option<Instant>,
        terms: &Terms,
    ) -> Result<Grant, Rejected> {
        // A rate can make a waiter due at the very instant that its wait ends, which is in time.
        if has_passed(due) && (self.quotas.is_none() || due < Some(Instant::now())) {
            self.count_removed(ticket, Some(Rejected::TimedOut));
            return Err(Rejected::TimedOut);
        }
        Ok(self.occupy(Some(ticket), terms))
    }

    /// Work that is heavier than the whole limit fits when nothing else runs.
    #[inline]
    fn fits(&self, terms: &Terms) -> bool {
        let is_let_in = |it: &Adaptive| it.lets_in(self.active, terms.weight);
        self.active < self.limit
            && (terms.weight <= self.limit - self.active
                || (self.active == 0 && self.limit >= self.whole_limit)
                || self.adaptive.as_deref().is_some_and(is_let_in))
    }

    #[inline(always)]
    fn occupy(&mut self, ticket: Option<Ticket>, terms: &Terms) -> Grant {
        self.active += terms.weight;
        self.moves += 1;
        if let Some(adaptive) = &mut self.adaptive {
            adaptive.start(ticket, terms);
        }
        if let Some(fairness) = &mut self.fairness {
            fairness.start(ticket, terms);
        }
        let is_reserved = self.quotas.as_mut().is_some_and(|quotas| {
            let is_reserved = quotas.reserve(terms);
            ticket.inspect(|_| quotas.count_waiter(terms, -1));
            is_reserved
        });
        Grant { is_reserved }
    }

    /// Whether work that was given its slots must not start after all.
    pub(super) fn is_barred(&mut self, terms: &Terms) -> bool {
        self.quotas.as_mut().is_some_and(|it| it.bar(terms))
    }

    /// Work that has reserved quotas starts now.
    #[inline]
    pub(super) fn start(&mut self, terms: &Terms) -> Start {
        let is_backlog = !self.queue.is_empty();
        self.quotas().start(terms, is_backlog)
    }

    /// Takes slots back. There is no ending if they were never used, and the work `is_late` if a
    /// deadline has dropped it.
    #[inline(always)]
    pub(super) fn release(
        &mut self,
        ending: Option<Ending>,
        terms: &Terms,
        hold: &Hold,
        is_late: bool,
    ) {
        match ending {
            Some(ending) => self.endings.add(ending, 1),
            None => self.unstarted.withdrawn += 1,
        }
        if self.quotas.is_some() {
            self.end_quotas(ending, terms, hold, is_late);
        }
        self.vacate(ending, terms);
    }

    #[inline]
    fn end_quotas(&mut self, ending: Option<Ending>, terms: &Terms, hold: &Hold, is_late: bool) {
        let start = match *hold {
            Hold::Reserved => None,
            Hold::Started(start) => Some(start),
            Hold::Plain | Hold::Timed(_) => return,
        };
        let has_failed = ending.map(|ending| match ending {
            Ending::Completed => Some(is_late),
            Ending::Aborted => is_late.then_some(true),
            Ending::Failed | Ending::FailedUnread | Ending::Panicked => Some(true),
        });
        self.quotas().end(terms, start, has_failed);
    }

    /// Takes back the slots of a waiter that has not come for them, and may yet.
    pub(super) fn take_back(&mut self, terms: &Terms, grant: Grant) {
        self.end_quotas(None, terms, &grant.into(), false);
        self.vacate(None, terms);
    }

    #[inline]
    fn vacate(&mut self, ending: Option<Ending>, terms: &Terms) {
        self.active -= terms.weight;
        self.moves += 1;
        if let Some(adaptive) = &mut self.adaptive {
            adaptive.end(ending, terms);
            if self.limit > 0 {
                self.limit = adaptive.limit();
            }
        }
        if let Some(fairness) = &mut self.fairness {
            fairness.end(terms);
        }
    }

    /// Accounts for plain work that has started or ended on the fast path.
    #[inline]
    pub(super) fn catch_up(&mut self, started: usize, completed: usize, failed: usize) {
        self.active = self.active + started - completed - failed;
        self.moves += (started + completed + failed) as u64;
        self.endings.add(Ending::Completed, completed as u64);
        self.endings.add(Ending::Failed, failed as u64);
        if let Some(fairness) = self
            .fairness
            .as_mut()
            .filter(|_| started + completed + failed > 0)
        {
            fairness.catch_up(started, completed + failed);
        }
    }

    /// The slots that plain work may take with no decision. An adaptive limit has to see each call.
    #[inline]
    pub(super) fn spare_slots(&self) -> usize {
        let is_plain =
            self.adaptive.is_none() && self.quotas.as_ref().is_none_or(|it| it.are_steady());
        match !self.is_closed && self.queue.is_empty() && is_plain {
            true => self.limit.saturating_sub(self.active),
            false => 0,
        }
    }

    /// Whether plain work has quotas to pass.
    #[inline]
    pub(super) fn is_rated(&self) -> bool {
        self.quotas.as_ref().is_some_and(|it| it.bind_all())
    }

    /// Ends a run of changes that one reading of the clock serves.
    #[inline]
    pub(super) fn forget_time(&mut self) {
        if let Some(adaptive) = &mut self.adaptive {
            adaptive.forget_time();
        }
        if let Some(quotas) = &mut self.quotas {
            quotas.forget_time();
            if self.queue.is_empty() {
                quotas.throttled_until = None;
                self.quotas.take_if(|it| it.are_void());
            }
        }
    }

    /// When a waiter that a rate or a pause holds may be able to start.
    #[inline]
    pub(super) fn next_due(&self) -> Option<Instant> {
        let quotas = self.quotas.as_ref().filter(|_| !self.queue.is_empty())?;
        let of_keys = self.fairness.as_ref().and_then(|it| it.first_hold_ends());
        quotas.instant_of(of_keys.into_iter().chain(quotas.throttled_until).min()?)
    }

    pub(super) fn set_limit(&mut self, limit: usize) {
        self.limit = limit;
        if let Some(adaptive) = self.adaptive.as_mut().filter(|_| limit > 0) {
            adaptive.restart_at(limit);
            self.limit = adaptive.limit();
        }
    }

    /// The tickets of all waiters but the first `kept`, and whether each waits for room.
    pub(super) fn tickets_after(&self, kept: usize) -> Vec<(Ticket, bool)> {
        let excess = (self.queue.len() > kept).then(|| self.queue.iter().skip(kept));
        excess
            .into_iter()
            .flatten()
            .map(|it| (it.0, it.1.waits_for_room))
            .collect()
    }

    #[inline]
    pub(super) fn queued(&self) -> usize {
        self.queue.len()
    }

    /// Whether all who wait do so for a rate or a pause.
    pub(super) fn is_throttled(&self) -> bool {
        let by_keys = self
            .fairness
            .as_ref()
            .is_some_and(|it| it.are_all_held_by_time());
        by_keys
            || self
                .quotas
                .as_ref()
                .is_some_and(|it| it.throttled_until.is_some())
    }

    /// Whether whoever is held up is so for want of a slot.
    pub(super) fn lacks_slots(&self) -> bool {
        self.limit > 0 && self.active > 0 && !self.is_throttled()
    }

    /// Whether a waiter can start only once a slot is freed. If so, gives the key whose slot that has
    /// to be, if any, and when the waiter, or the heavy one that it is behind, gives up.
    pub(super) fn stuck_behind(&mut self, ticket: Ticket) -> Option<(Key, Option<Instant>)> {
        let due = self.queue.get_mut(ticket)?.due;
        let Some(fairness) = &self.fairness else {
            return (self.active >= self.limit).then_some((None, due));
        };
        let terms = fairness.terms(ticket)?;
        if fairness.is_held_by_slots(terms.key) {
            return Some((terms.key, due));
        }
        if !self.fits(&terms) {
            return Some((None, due));
        }
        let (heavy, _) = fairness
            .next()
            .filter(|next| self.quotas.is_none() && !self.fits(&next.1))?;
        Some((
            None,
            crate::clock::earliest(due, self.queue.get_mut(heavy)?.due),
        ))
    }

    /// What is held of the whole limiter, or of a key, if nothing but a release can let its waiters in.
    pub(super) fn held(&self, key: Key) -> Option<Held> {
        if key.is_some() {
            return self.fairness.as_ref()?.held_of(key);
        }
        let (slots, moves) = (self.active, self.moves);
        (self.lacks_slots() && !self.is_set_from_outside).then_some(Held { slots, moves })
    }

    /// The keys whose waiters are held by `key_limit`.
    pub(super) fn full_keys(&self) -> impl Iterator<Item = Key> {
        self.fairness.iter().flat_map(|it| it.held_by_slots())
    }

    /// Whether a newcomer that has to wait is refused. A fair queue takes every newcomer in.
    #[inline]
    pub(super) fn is_full(&self) -> bool {
        self.queue.len() >= self.capacity && self.fairness.is_none()
    }

    /// Whether a newcomer that joins the queue may go first, or lose out, at once.
    #[inline]
    pub(super) fn may_decide_newcomer(&self) -> bool {
        self.queue.len() >= self.capacity || self.active < self.limit
    }

    #[inline]
    pub(super) fn is_idle(&self) -> bool {
        self.active == 0 && self.queue.is_empty() && (self.set_aside == 0 || self.is_stopping)
    }

    /// The pieces of work that have slots.
    pub(super) fn running(&self) -> usize {
        self.active - self.fairness.as_ref().map_or(0, |it| it.extra_slots)
    }

    /// Exact once the queue has been served.
    pub(super) fn demand(&self) -> Demand {
        let (queued, stats) = (self.queue.len(), self.stats());
        let (next_weight, extra) = match &self.fairness {
            _ if stats.throttled => (0, 0),
            Some(it) => (it.next().map_or(0, |next| next.1.weight), it.extra_wanted),
            None => (queued.min(1), 0),
        };
        let slots = if next_weight > 0 {
            queued as u128 + extra
        } else {
            0
        };
        Demand {
            stats,
            slots: slots.try_into().unwrap_or(usize::MAX),
            next_weight,
            grows_at: self.next_due(),
        }
    }

    #[inline]
    pub(super) fn stats(&self) -> Stats {
        let queued = self.queue.len().min(self.capacity);
        Stats {
            limit: self.limit,
            active: self.active,
            queued,
            remaining_active: self.limit.saturating_sub(self.active),
            remaining_queue: self.capacity - queued,
            closed: self.is_closed,
            throttled: self.quotas.is_some() && self.is_throttled(),
            breaker_open: self
                .quotas
                .as_ref()
                .is_some_and(|it| !it.is_breaker_closed()),
            totals: self.unstarted.with(self.endings),
        }
    }
}

impl From<Grant> for Hold {
    #[inline]
    fn from(grant: Grant) -> Self {
        match grant.is_reserved {
            true => Self::Reserved,
            false => Self::Plain,
        }
    }
}
