//! The limiter's accounts, and every decision about who runs.
//!
//! 1. After each edit, the queue is empty or its next waiter does not fit in the free slots.
//! 2. A slot passes straight to the next waiter, so a newcomer cannot take it first.
//! 3. A caller that is no longer queued has been granted a slot, unless `refusals` says otherwise.
//! 4. Nothing here runs user code: wakes, launches and drops are left as [`Effects`].
//! 5. Only the first `capacity` waiters are admitted. Any behind them wait for room, and get it in
//!    turn as the line moves up. A newcomer finds the queue full meanwhile.

use std::collections::BTreeMap;
use std::task::Waker;

use super::effects::{Effect, Effects};
use super::extras::Extras;
use super::lobby::Behind;
use super::queue::{Queue, Ticket};
use super::timers::SharedTimer;
use super::{Stats, Terms, Totals};
use crate::clock::has_passed;
use crate::context::Bounds;
use crate::error::{Rejected, TaskError};
use crate::task::{Crew, Ending, JobRef};

/// The terms of work that was given none.
pub(super) const PLAIN: &Terms = &Terms::new();

pub(super) enum Party {
    /// Runs in its own task once it is woken.
    Caller(Waker),
    /// Runs on a worker.
    Job(JobRef),
}

pub(super) struct Waiter {
    pub(super) party: Party,
    pub(super) deadline: Option<Bounds>,
    pub(super) shares_timer: bool,
}

impl Waiter {
    #[inline]
    pub(super) fn untimed(party: Party) -> Self {
        Self {
            party,
            deadline: None,
            shares_timer: false,
        }
    }
}

/// The answer to a newcomer that is not refused.
pub(super) enum Arrival {
    Granted,
    MustWait,
}

// In order of use, so that a busy limiter passes few cache lines between cores.
#[repr(C)]
pub(super) struct Ledger {
    pub(super) is_lent: bool,
    pub(super) lobby: Behind,
    pub(super) closed: bool,
    /// Whether someone waits for the limiter to drain.
    pub(super) is_watched: bool,
    /// Slots in use. While there is a loan, the slots that were lent as well.
    pub(super) active: usize,
    pub(super) queue: Queue<Waiter>,
    pub(super) extras: Option<Box<Extras>>,
    pub(super) timer: Option<Box<SharedTimer>>,
    /// No ticket below this one is still queued.
    pub(super) served_below: Ticket,
    pub(super) totals: Totals,
    pub(super) limit: usize,
    pub(super) capacity: usize,
    /// Why callers that have not been polled since were put out of the queue.
    pub(super) refusals: BTreeMap<Ticket, Rejected>,
    pub(super) crew: Crew,
    /// Whether a shutdown has ended its grace, and so minds each release.
    pub(super) is_settling: bool,
    /// Counts the times that a watched limiter became idle.
    pub(super) idle_epoch: u64,
}

impl Ledger {
    pub(super) fn new(limit: usize, capacity: usize) -> Self {
        Self {
            limit,
            capacity,
            active: 0,
            is_lent: false,
            lobby: Behind::Nothing,
            queue: Queue::default(),
            extras: None,
            timer: None,
            served_below: 0,
            refusals: BTreeMap::new(),
            crew: Crew::default(),
            closed: false,
            is_watched: false,
            is_settling: false,
            idle_epoch: 0,
            totals: Totals::default(),
        }
    }

    pub(super) fn is_idle(&self) -> bool {
        self.active == 0 && self.queue.is_empty()
    }

    /// Whether a release is news to those who wait for the limiter to drain.
    #[inline]
    pub(super) fn tell_watchers(&mut self) -> bool {
        if self.is_watched && self.is_idle() {
            self.is_watched = false;
            self.idle_epoch += 1;
            return true;
        }
        self.is_watched && self.is_settling
    }

    /// Decides on a newcomer. One that must wait is to be queued in the same edit.
    #[inline]
    pub(super) fn arrive(&mut self, terms: &Terms, can_wait: bool) -> Result<Arrival, Rejected> {
        if terms.needs_fairness() && !self.closed {
            self.be_fair();
        }
        let reason = if self.closed {
            Rejected::Closed
        } else if self.queue.is_empty() && self.fits(terms) {
            self.occupy(None, terms);
            return Ok(Arrival::Granted);
        } else if can_wait && (self.room() > 0 || self.fairness().is_some()) {
            return Ok(Arrival::MustWait);
        } else {
            Rejected::Full
        };
        self.totals.count_refusal(reason);
        Err(reason)
    }

    /// Decides on a newcomer that waits for room where another would be refused.
    pub(super) fn arrive_for_room(&mut self) -> Result<Arrival, Rejected> {
        if self.closed || self.active < self.limit {
            return self.arrive(PLAIN, false);
        }
        Ok(Arrival::MustWait)
    }

    /// Call [`time_wait`](Self::time_wait) next for a waiter that has a deadline.
    #[inline(always)]
    pub(super) fn enqueue(&mut self, party: Party, terms: &Terms) -> Ticket {
        if let Party::Job(job) = &party {
            job.header().set_ticket(self.queue.next_ticket());
        }
        let ticket = self.queue.push(|| Waiter::untimed(party));
        if let Some(extras) = &mut self.extras {
            extras.enqueue(ticket, terms);
        }
        ticket
    }

    /// Takes a waiter out of the queue, without a slot.
    pub(super) fn dequeue(&mut self, ticket: Ticket) -> Option<Party> {
        let waiter = self.queue.remove(ticket)?;
        if let Some(extras) = &mut self.extras {
            extras.dequeue(ticket);
        }
        Some(waiter.party)
    }

    /// The places in the queue that are free.
    #[inline]
    pub(super) fn room(&self) -> usize {
        self.capacity.saturating_sub(self.queue.len())
    }

    /// Work that is heavier than the limit fits when nothing else runs.
    #[inline]
    fn fits(&self, terms: &Terms) -> bool {
        self.active < self.limit && (terms.weight <= self.limit - self.active || self.active == 0)
    }

    #[inline]
    fn occupy(&mut self, ticket: Option<Ticket>, terms: &Terms) {
        self.active += terms.weight;
        if let Some(extras) = &mut self.extras {
            extras.start(ticket, terms);
        }
    }

    /// Takes slots back. There is no ending if they were never used.
    #[inline]
    pub(super) fn release(&mut self, ending: Option<Ending>, terms: &Terms) {
        self.active -= terms.weight;
        match ending {
            Some(ending) => self.totals.count_ending(ending),
            None => self.totals.withdrawn += 1,
        }
        if let Some(extras) = &mut self.extras {
            extras.end(ending, terms, &mut self.limit);
        }
    }

    /// Hands free slots to waiters, in turn.
    #[inline]
    pub(super) fn grant(&mut self, effects: &mut Effects) {
        while let Some(party) = self.grant_one(effects) {
            self.start(party, effects);
        }
    }

    /// Gives free slots to the waiter whose turn it is, if there is one and it fits.
    #[inline(always)]
    pub(super) fn grant_one(&mut self, effects: &mut Effects) -> Option<Party> {
        if self.fairness().is_some() {
            return self.grant_fairly(effects);
        }
        while self.active < self.limit {
            let (ticket, waiter) = self.queue.pop()?;
            self.served_below = ticket + 1;
            if let Some(party) = self.grant_unless_late(ticket, waiter, PLAIN, effects) {
                return Some(party);
            }
        }
        None
    }

    #[inline(never)]
    fn grant_fairly(&mut self, effects: &mut Effects) -> Option<Party> {
        while self.active < self.limit {
            let next = self.fairness()?.next();
            let (ticket, terms) = next.filter(|(_, terms)| self.fits(terms))?;
            let waiter = self.queue.remove(ticket)?;
            if let Some(party) = self.grant_unless_late(ticket, waiter, &terms, effects) {
                return Some(party);
            }
        }
        None
    }

    #[inline(always)]
    fn grant_unless_late(
        &mut self,
        ticket: Ticket,
        waiter: Waiter,
        terms: &Terms,
        effects: &mut Effects,
    ) -> Option<Party> {
        let Waiter {
            party, deadline, ..
        } = waiter;
        if deadline.is_some_and(|bounds| has_passed(bounds.deadline())) {
            if let Some(extras) = &mut self.extras {
                extras.dequeue(ticket);
            }
            self.turn_away(ticket, party, Rejected::TimedOut, effects);
            return None;
        }
        self.occupy(Some(ticket), terms);
        Some(party)
    }

    /// Sets going a party that has been given a slot.
    #[inline]
    pub(super) fn start(&mut self, party: Party, effects: &mut Effects) {
        match party {
            Party::Caller(waker) => effects.wake(waker),
            Party::Job(job) => self.start_job(job, effects),
        }
    }

    pub(super) fn start_job(&mut self, job: JobRef, effects: &mut Effects) {
        if let Some(start) = self.crew.assign(job, self.limit) {
            effects.push(Effect::Start(start));
        }
    }

    /// Refuses all waiters but the first `kept`.
    pub(super) fn trim_queue(&mut self, kept: usize, reason: Rejected, effects: &mut Effects) {
        if self.queue.len() <= kept {
            return;
        }
        let tickets: Vec<_> = self.queue.tickets().skip(kept).collect();
        for ticket in tickets {
            let party = self.dequeue(ticket).expect("listed above");
            self.turn_away(ticket, party, reason, effects);
        }
    }

    /// Refuses a waiter that has been taken out of the queue.
    #[cold]
    pub(super) fn turn_away(
        &mut self,
        ticket: Ticket,
        party: Party,
        reason: Rejected,
        effects: &mut Effects,
    ) {
        self.totals.count_refusal(reason);
        match party {
            Party::Caller(waker) => {
                self.refusals.insert(ticket, reason);
                effects.wake(waker);
            }
            Party::Job(job) => effects.push(Effect::Refuse(job, TaskError::Rejected(reason))),
        }
    }

    /// What became of a caller that is no longer queued. It may ask once.
    pub(super) fn verdict(&mut self, ticket: Ticket) -> Result<(), Rejected> {
        self.refusals.remove(&ticket).map_or(Ok(()), Err)
    }

    pub(super) fn stats(&self) -> Stats {
        Stats {
            limit: self.limit,
            active: self.active,
            queued: self.capacity - self.room(),
            remaining_active: self.limit.saturating_sub(self.active),
            remaining_queue: self.room(),
            closed: self.closed,
            totals: self.totals,
        }
    }
}
