//! The limiter's accounts, and every decision about who runs.
//!
//! 1. After each edit, either the queue is empty or no slot is free.
//! 2. A slot passes straight to the next waiter, so a newcomer cannot take it first.
//! 3. A caller that is no longer queued has been granted a slot, unless `refusals` says otherwise.
//! 4. Nothing here runs user code: wakes, launches and drops are left as [`Effects`].
//! 5. Only the first `capacity` waiters are admitted. Any behind them wait for room, and get it in
//!    turn as the line moves up. A newcomer finds the queue full meanwhile.

use std::collections::BTreeMap;
use std::task::Waker;

use super::effects::{Effect, Effects};
use super::queue::{Queue, Ticket};
use super::{Stats, Totals};
use crate::clock::has_passed;
use crate::context::Bounds;
use crate::error::{Rejected, TaskError};
use crate::task::{Crew, Ending, JobRef};

pub(super) enum Party {
    /// Runs in its own task once it is woken.
    Caller(Waker),
    /// Runs on a worker.
    Job(JobRef),
}

pub(super) struct Waiter {
    pub(super) party: Party,
    pub(super) deadline: Option<Bounds>,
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
    pub(super) has_lobby: bool,
    pub(super) closed: bool,
    /// Whether someone waits for the limiter to drain.
    pub(super) is_watched: bool,
    /// Slots in use. While there is a loan, the slots that were lent as well.
    pub(super) active: usize,
    pub(super) queue: Queue<Waiter>,
    /// No ticket below this one is still queued.
    pub(super) served_below: Ticket,
    pub(super) totals: Totals,
    pub(super) limit: usize,
    pub(super) capacity: usize,
    /// Why callers that have not been polled since were put out of the queue.
    pub(super) refusals: BTreeMap<Ticket, Rejected>,
    pub(super) crew: Crew,
    /// Permits whose holders listen for a revocation.
    pub(super) revocable: usize,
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
            has_lobby: false,
            queue: Queue::default(),
            served_below: 0,
            refusals: BTreeMap::new(),
            crew: Crew::default(),
            revocable: 0,
            closed: false,
            is_watched: false,
            idle_epoch: 0,
            totals: Totals::default(),
        }
    }

    pub(super) fn is_idle(&self) -> bool {
        self.active == 0
    }

    /// Whether a release is news to those who wait for the limiter to drain.
    #[inline]
    pub(super) fn tell_watchers(&mut self) -> bool {
        if self.is_watched && self.is_idle() {
            self.is_watched = false;
            self.idle_epoch += 1;
            return true;
        }
        self.is_watched && self.closed
    }

    /// Decides on a newcomer. One that must wait is to be queued in the same edit.
    #[inline]
    pub(super) fn arrive(&mut self, can_wait: bool) -> Result<Arrival, Rejected> {
        let reason = if self.closed {
            Rejected::Closed
        } else if self.active < self.limit {
            self.active += 1;
            return Ok(Arrival::Granted);
        } else if can_wait && self.queue.len() < self.capacity {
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
            return self.arrive(false);
        }
        Ok(Arrival::MustWait)
    }

    #[inline]
    pub(super) fn queue_job(&mut self, job: JobRef, deadline: Option<Bounds>) -> Ticket {
        job.header().set_ticket(self.queue.next_ticket());
        let party = Party::Job(job);
        self.queue.push(Waiter { party, deadline })
    }

    /// The places in the queue that are free.
    #[inline]
    pub(super) fn room(&self) -> usize {
        self.capacity.saturating_sub(self.queue.len())
    }

    #[inline]
    pub(super) fn release(&mut self, ending: Ending) {
        self.active -= 1;
        self.totals.count_ending(ending);
    }

    /// Gives a free slot to the waiter whose turn it is, if there are both.
    #[inline]
    pub(super) fn grant_one(&mut self, effects: &mut Effects) -> Option<Party> {
        while self.active < self.limit {
            let (ticket, waiter) = self.queue.pop()?;
            self.served_below = ticket + 1;
            if (waiter.deadline.as_ref()).is_some_and(|bounds| has_passed(bounds.deadline())) {
                self.turn_away(ticket, waiter, Rejected::TimedOut, effects);
                continue;
            }
            self.active += 1;
            return Some(waiter.party);
        }
        None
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
        effects.push(Effect::Start(self.crew.assign(job)));
    }

    pub(super) fn cancel_queue(&mut self, effects: &mut Effects) {
        while let Some((ticket, waiter)) = self.queue.pop() {
            self.turn_away(ticket, waiter, Rejected::Cancelled, effects);
        }
    }

    /// Refuses those who still wait for room.
    pub(super) fn cancel_unadmitted(&mut self, effects: &mut Effects) {
        let tickets: Vec<_> = self.queue.tickets().skip(self.capacity).collect();
        for ticket in tickets {
            let waiter = self.queue.remove(ticket).expect("listed above");
            self.turn_away(ticket, waiter, Rejected::Cancelled, effects);
        }
    }

    /// Refuses a waiter that has been taken out of the queue.
    #[cold]
    pub(super) fn turn_away(
        &mut self,
        ticket: Ticket,
        waiter: Waiter,
        reason: Rejected,
        effects: &mut Effects,
    ) {
        self.totals.count_refusal(reason);
        match waiter.party {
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
