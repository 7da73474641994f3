//! The limiter's accounts, and every decision about who starts. It knows nothing of tasks.
//!
//! 1. Once [`next`](Admission::next) gives `None`, the queue is empty or its next waiter does not
//!    fit in the free slots.
//! 2. A slot passes straight to the next waiter, so a newcomer cannot take it first.
//! 3. Only the first `capacity` waiters are admitted. Any behind them wait for room, and get it in
//!    turn as the queue moves up. A newcomer finds the queue full meanwhile.

use tokio::time::Instant;

use super::adaptive::Adaptive;
use super::fairness::Fairness;
use super::stats::{Stats, Totals};
use super::terms::Terms;
use crate::clock::has_passed;
use crate::error::Rejected;
use crate::owner::{Ending, Endings};
use crate::queue::{Queue, Ticket};

/// What a newcomer will wait for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Patience {
    None,
    Slot,
    /// A place in the queue too. Whoever asks for this has to bound how many do.
    Room,
}

/// The answer to a newcomer that is not refused.
pub(super) enum Arrival {
    Granted,
    MustWait,
}

struct Waiter<W> {
    who: W,
    /// When its `max_wait` ends.
    due: Option<Instant>,
}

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
    /// Work that was admitted, gave its slot back and may return.
    pub(super) set_aside: usize,
    /// Exists only while work with a weight, a priority or a key does.
    fairness: Option<Box<Fairness>>,
    adaptive: Option<Box<Adaptive>>,
}

impl<W> Admission<W> {
    pub(super) fn new(limit: usize, capacity: usize, adaptive: Option<Adaptive>) -> Self {
        Self {
            active: 0,
            moves: 0,
            held_up: 0,
            is_set_from_outside: false,
            limit,
            capacity,
            is_closed: false,
            is_stopping: false,
            set_aside: 0,
            queue: Queue::default(),
            fairness: None,
            adaptive: adaptive.map(Box::new),
            endings: Endings::default(),
            unstarted: Totals::default(),
        }
    }

    /// Decides on a newcomer. One that must wait is to be queued next.
    #[inline]
    pub(super) fn arrive(
        &mut self,
        terms: &Terms,
        patience: Patience,
    ) -> Result<Arrival, Rejected> {
        self.index_for(terms);
        if self.adaptive.is_some() && self.limit > 0 && !(self.queue.is_empty() && self.fits(terms))
        {
            self.hold_back();
        }
        let is_returning = terms.is_returning && !self.is_stopping;
        let patience = if is_returning {
            Patience::Room
        } else {
            patience
        };
        let reason = if self.is_closed && !is_returning {
            Rejected::Closed
        } else if self.queue.is_empty() && self.fits(terms) {
            self.occupy(None, terms);
            return Ok(Arrival::Granted);
        } else if patience == Patience::Room || (patience == Patience::Slot && !self.is_full()) {
            self.held_up += 1;
            return Ok(Arrival::MustWait);
        } else {
            self.held_up += 1;
            Rejected::Full
        };
        self.unstarted.count_refusal(reason);
        Err(reason)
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

    #[inline]
    fn index_for(&mut self, terms: &Terms) {
        if terms.needs_fairness() && self.fairness.is_none() {
            let tickets = self.queue.iter().map(|(ticket, _)| ticket);
            self.fairness = Some(Box::new(Fairness::new(self.active, tickets)));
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
        if self.is_closed {
            self.unstarted.count_refusal(Rejected::Cancelled);
            return Err(Rejected::Cancelled);
        }
        self.index_for(terms);
        // It had its slot in time, so it may still take one that is free.
        let due = due.filter(|_| !self.fits(terms));
        self.held_up += 1;
        self.queue.put_back(ticket, Waiter { who, due });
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
        let ticket = self.queue.push_with(|| Waiter { who: who(), due });
        self.count_queued(ticket, terms);
        ticket
    }

    #[inline(always)]
    fn count_queued(&mut self, ticket: Ticket, terms: &Terms) {
        if let Some(fairness) = &mut self.fairness {
            fairness.enqueue(ticket, *terms);
        }
        if let Some(adaptive) = &mut self.adaptive {
            adaptive.enqueue(ticket, terms);
        }
    }

    pub(super) fn waiter(&mut self, ticket: Ticket) -> Option<&mut W> {
        self.queue.get_mut(ticket).map(|waiter| &mut waiter.who)
    }

    /// When a waiter's `max_wait` ends, if it is still queued.
    pub(super) fn due(&mut self, ticket: Ticket) -> Option<Option<Instant>> {
        Some(self.queue.get_mut(ticket)?.due)
    }

    /// Takes a waiter out of the queue: refused for `reason`, or else withdrawn.
    pub(super) fn remove(&mut self, ticket: Ticket, reason: Option<Rejected>) -> Option<W> {
        let waiter = self.queue.remove(ticket)?;
        self.count_removed(ticket, reason);
        Some(waiter.who)
    }

    fn count_removed(&mut self, ticket: Ticket, reason: Option<Rejected>) {
        if let Some(fairness) = &mut self.fairness {
            fairness.dequeue(ticket);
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
    pub(super) fn next(&mut self) -> Option<(Ticket, W, Result<(), Rejected>)> {
        if self.fairness.is_some() {
            return self.next_fairly();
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
    fn next_fairly(&mut self) -> Option<(Ticket, W, Result<(), Rejected>)> {
        let next = self.fairness.as_ref()?.next();
        if let Some((ticket, terms)) = next.filter(|(_, terms)| self.fits(terms)) {
            let waiter = self.queue.remove(ticket)?;
            return Some((ticket, waiter.who, self.grant(ticket, waiter.due, &terms)));
        }
        if self.queue.len() > self.capacity {
            let ticket = self.fairness.as_mut()?.next_to_evict()?;
            let who = self.remove(ticket, Some(Rejected::Full))?;
            return Some((ticket, who, Err(Rejected::Full)));
        }
        // Building the index takes a pass over the queue, so it is kept until that is empty.
        self.fairness
            .take_if(|it| self.queue.is_empty() && !it.is_needed());
        None
    }

    #[inline(always)]
    fn grant(
        &mut self,
        ticket: Ticket,
        due: Option<Instant>,
        terms: &Terms,
    ) -> Result<(), Rejected> {
        if has_passed(due) {
            self.count_removed(ticket, Some(Rejected::TimedOut));
            return Err(Rejected::TimedOut);
        }
        self.occupy(Some(ticket), terms);
        Ok(())
    }

    /// Work that is heavier than the limit fits when nothing else runs.
    #[inline]
    fn fits(&self, terms: &Terms) -> bool {
        let is_let_in = |it: &Adaptive| it.lets_in(self.active, terms.weight);
        self.active < self.limit
            && (terms.weight <= self.limit - self.active
                || self.active == 0
                || self.adaptive.as_deref().is_some_and(is_let_in))
    }

    #[inline]
    fn occupy(&mut self, ticket: Option<Ticket>, terms: &Terms) {
        self.active += terms.weight;
        self.moves += 1;
        if let Some(adaptive) = &mut self.adaptive {
            adaptive.start(ticket, terms);
        }
        if let Some(fairness) = &mut self.fairness {
            fairness.start(ticket, terms);
        }
    }

    /// Takes slots back. There is no ending if they were never used.
    #[inline]
    pub(super) fn release(&mut self, ending: Option<Ending>, terms: &Terms) {
        match ending {
            Some(ending) => self.endings.add(ending, 1),
            None => self.unstarted.withdrawn += 1,
        }
        self.vacate(ending, terms);
    }

    /// Takes back the slots of a waiter that has not come for them, and may yet.
    pub(super) fn take_back(&mut self, terms: &Terms) {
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
        match !self.is_closed && self.queue.is_empty() && self.adaptive.is_none() {
            true => self.limit.saturating_sub(self.active),
            false => 0,
        }
    }

    /// Ends a run of changes that one reading of the clock serves.
    #[inline]
    pub(super) fn forget_time(&mut self) {
        if let Some(adaptive) = &mut self.adaptive {
            adaptive.forget_time();
        }
    }

    pub(super) fn set_limit(&mut self, limit: usize) {
        self.limit = limit;
        if let Some(adaptive) = self.adaptive.as_mut().filter(|_| limit > 0) {
            adaptive.restart_at(limit);
            self.limit = adaptive.limit();
        }
    }

    /// The tickets of all waiters but the first `kept`.
    pub(super) fn tickets_after(&self, kept: usize) -> Vec<Ticket> {
        let excess = (self.queue.len() > kept).then(|| self.queue.iter().skip(kept));
        excess.into_iter().flatten().map(|it| it.0).collect()
    }

    #[inline]
    pub(super) fn queued(&self) -> usize {
        self.queue.len()
    }

    /// Whether whoever is held up is so for want of a slot, and not by a pause.
    pub(super) fn lacks_slots(&self) -> bool {
        self.limit > 0 && self.active > 0
    }

    /// Whether a newcomer that has to wait is refused. A fair queue takes every newcomer in.
    #[inline]
    pub(super) fn is_full(&self) -> bool {
        self.queue.len() >= self.capacity && self.fairness.is_none()
    }

    /// Whether a newcomer that joins a fair queue may go first, or lose out, at once.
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

    pub(super) fn stats(&self) -> Stats {
        let queued = self.queue.len().min(self.capacity);
        Stats {
            limit: self.limit,
            active: self.active,
            queued,
            remaining_active: self.limit.saturating_sub(self.active),
            remaining_queue: self.capacity - queued,
            closed: self.is_closed,
            totals: self.unstarted.with(self.endings),
        }
    }
}
