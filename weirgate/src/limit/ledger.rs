//! The limiter's accounts, and every decision about who runs.
//!
//! 1. After each edit, either the queue is empty or no slot is free.
//! 2. A slot passes straight to the next waiter, so a newcomer cannot take it first.
//! 3. A caller that is no longer queued has been granted a slot, unless `refusals` says otherwise.
//! 4. Nothing here runs user code: wakes, launches and drops are left as [`Effects`].

use std::collections::BTreeMap;
use std::task::Waker;

use slab::Slab;

use super::queue::{Party, Place, Queue, Waiter};
use super::{Stats, Totals};
use crate::clock::has_passed;
use crate::error::Rejected;
use crate::task::{Ending, JobRef, launch};

pub(super) enum Effect {
    Wake(Waker),
    Launch(JobRef),
    Refuse(JobRef, Rejected),
}

/// What an edit leaves to be done once the lock is released. The usual one allocates nothing.
#[derive(Default)]
pub(super) struct Effects {
    pub(super) first: Option<Effect>,
    rest: Vec<Effect>,
}

impl Effects {
    #[inline]
    fn push(&mut self, effect: Effect) {
        match self.first {
            None => self.first = Some(effect),
            Some(_) => self.rest.push(effect),
        }
    }

    #[inline]
    pub(super) fn apply(self) {
        let apply = |effect| match effect {
            Effect::Wake(waker) => waker.wake(),
            Effect::Launch(job) => launch(job),
            Effect::Refuse(job, reason) => job.refuse(reason.into()),
        };
        if let Some(first) = self.first {
            apply(first);
        }
        if !self.rest.is_empty() {
            self.rest.into_iter().for_each(apply);
        }
    }
}

/// The answer to a newcomer that is not refused.
pub(super) enum Arrival {
    Granted,
    MustWait,
}

pub(super) struct Ledger {
    pub(super) limit: usize,
    pub(super) capacity: usize,
    /// Slots in use. While there is a loan, the slots that were lent as well.
    pub(super) active: usize,
    pub(super) is_lent: bool,
    pub(super) queue: Queue,
    /// Why callers that have not been polled since were put out of the queue, by ticket.
    pub(super) refusals: BTreeMap<u64, Rejected>,
    /// Submitted work that has a slot.
    pub(super) jobs: Slab<JobRef>,
    /// Permits whose holders listen for a revocation.
    pub(super) revocable: usize,
    pub(super) closed: bool,
    /// Whether someone waits for the limiter to drain.
    pub(super) is_watched: bool,
    /// Counts the times that a watched limiter became idle.
    pub(super) idle_epoch: u64,
    pub(super) totals: Totals,
}

impl Ledger {
    pub(super) fn new(limit: usize, capacity: usize) -> Self {
        Self {
            limit,
            capacity,
            active: 0,
            is_lent: false,
            queue: Queue::new(),
            refusals: BTreeMap::new(),
            jobs: Slab::new(),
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

    #[inline]
    pub(super) fn release(&mut self, ending: Ending) {
        self.active -= 1;
        self.totals.count_ending(ending);
    }

    /// Hands free slots to waiters, in turn.
    #[inline]
    pub(super) fn grant(&mut self, effects: &mut Effects) {
        while self.active < self.limit
            && let Some((place, waiter)) = self.pop()
        {
            if has_passed(waiter.bounds.deadline()) {
                self.turn_away(place, waiter, Rejected::TimedOut, effects);
                continue;
            }
            self.active += 1;
            match waiter.party {
                Party::Caller(waker) => effects.push(Effect::Wake(waker)),
                Party::Job(job) => self.start(job, effects),
            }
        }
    }

    /// Files a job that has been given a slot, and has it launched.
    #[inline]
    pub(super) fn start(&mut self, job: JobRef, effects: &mut Effects) {
        job.header().set_key(self.jobs.insert(job.clone()));
        effects.push(Effect::Launch(job));
    }

    pub(super) fn cancel_queue(&mut self, effects: &mut Effects) {
        while let Some((place, waiter)) = self.pop() {
            self.turn_away(place, waiter, Rejected::Cancelled, effects);
        }
    }

    /// Refuses a waiter that has been taken out of the queue.
    pub(super) fn turn_away(
        &mut self,
        place: Place,
        waiter: Waiter,
        reason: Rejected,
        effects: &mut Effects,
    ) {
        self.totals.count_refusal(reason);
        effects.push(match waiter.party {
            Party::Caller(waker) => {
                self.refusals.insert(place.ticket, reason);
                Effect::Wake(waker)
            }
            Party::Job(job) => Effect::Refuse(job, reason),
        });
    }

    /// What became of a caller that is no longer queued. It may ask once.
    pub(super) fn verdict(&mut self, place: Place) -> Result<(), Rejected> {
        self.refusals.remove(&place.ticket).map_or(Ok(()), Err)
    }

    pub(super) fn stats(&self) -> Stats {
        Stats {
            limit: self.limit,
            active: self.active,
            queued: self.queue.len(),
            remaining_active: self.limit.saturating_sub(self.active),
            remaining_queue: self.capacity - self.queue.len(),
            closed: self.closed,
            totals: self.totals,
        }
    }

    #[inline]
    fn pop(&mut self) -> Option<(Place, Waiter)> {
        let place = self.queue.front()?;
        Some((place, self.queue.remove(place)?))
    }
}
