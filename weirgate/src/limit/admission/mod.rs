//! The limiter's accounts, and every decision about who starts. It knows nothing of tasks.
//!
//! 1. Once [`next`](Admission::next) gives `None`, each waiter is held by its key's quotas, or is not
//!    ahead of one that does not fit in the free slots or is held by the limiter's quotas.
//! 2. A slot passes straight to the next waiter, so a newcomer cannot take it first.
//! 3. Only the first `capacity` waiters are admitted. Any behind them wait for room, and get it in
//!    turn as the queue moves up. A newcomer finds the queue full meanwhile.
//! 4. Time alone can make a waiter due, but not before [`next_due`](Admission::next_due).

mod arrival;
mod status;
mod waiters;

use tokio::time::Instant;

use crate::error::Rejected;
use crate::limit::adaptive::Adaptive;
use crate::limit::fairness::Fairness;
use crate::limit::quota::Quotas;
use crate::limit::stats::Totals;
use crate::limit::terms::Terms;
use crate::owner::{Ending, Endings};
use crate::queue::{Queue, Ticket};
use crate::task::{Hold, Start};

/// What a newcomer will wait for.
#[derive(Clone, Copy)]
pub(in crate::limit) enum Patience {
    None,
    /// Its turn, until its `max_wait` ends.
    Until(Option<Instant>),
}

/// The answer to a newcomer that is not refused.
pub(in crate::limit) enum Arrival {
    Granted(Grant),
    MustWait,
}

/// Work has its slots. If it has reserved quotas too, it has to say when it [starts](Admission::start).
#[derive(Clone, Copy)]
pub(in crate::limit) struct Grant {
    pub(in crate::limit) is_reserved: bool,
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
pub(in crate::limit) struct Admission<W> {
    queue: Queue<Waiter<W>>,
    /// Slots in use.
    pub(in crate::limit) active: usize,
    /// Counts the slots that were taken or freed.
    pub(in crate::limit) moves: u64,
    /// Counts the newcomers that had to wait or found the queue full.
    pub(in crate::limit) held_up: u64,
    pub(in crate::limit) endings: Endings,
    /// The counts of work that never started.
    pub(in crate::limit) unstarted: Totals,
    pub(in crate::limit) limit: usize,
    pub(in crate::limit) capacity: usize,
    pub(in crate::limit) is_closed: bool,
    /// Whether a shutdown has ended its grace.
    pub(in crate::limit) is_stopping: bool,
    /// Whether the limit may rise at any time, as that of a fleet's member does.
    pub(in crate::limit) is_set_from_outside: bool,
    /// The larger limit that `limit` is leased from, or 0.
    pub(in crate::limit) whole_limit: usize,
    /// Whether that is out of reach.
    pub(in crate::limit) is_unavailable: bool,
    /// Work that was admitted, gave its slot back and may return.
    pub(in crate::limit) set_aside: usize,
    /// Exists only while work with a weight, a cost, a priority or a key does.
    fairness: Option<Box<Fairness>>,
    adaptive: Option<Box<Adaptive>>,
    quotas: Option<Box<Quotas>>,
    /// The last index, for its memory.
    spare_fairness: Option<Box<Fairness>>,
}

impl<W> Admission<W> {
    pub(in crate::limit) fn new(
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

    /// The quotas, which a pause or a first rate makes.
    pub(in crate::limit) fn quotas(&mut self) -> &mut Quotas {
        self.quotas.get_or_insert_default()
    }

    /// Takes back the slots of work that did not start after all.
    pub(in crate::limit) fn undo_start(&mut self, terms: &Terms, hold: &Hold) {
        self.end_quotas(None, terms, hold, false);
        self.vacate(None, terms);
    }

    /// Turns a start back into a grant, which the watchdog then minds.
    pub(in crate::limit) fn grant_again(&mut self, terms: &Terms, hold: &Hold) -> Grant {
        self.undo_start(terms, hold);
        self.held_up += 1;
        self.occupy(None, terms)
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
    pub(in crate::limit) fn is_barred(&mut self, terms: &Terms) -> bool {
        self.quotas.as_mut().is_some_and(|it| it.bar(terms))
    }

    /// Work that has reserved quotas starts now.
    #[inline]
    pub(in crate::limit) fn start(&mut self, terms: &Terms) -> Start {
        let is_backlog = !self.queue.is_empty();
        self.quotas().start(terms, is_backlog)
    }

    /// Takes slots back. There is no ending if they were never used, and the work `is_late` if a
    /// deadline has dropped it.
    #[inline(always)]
    pub(in crate::limit) fn release(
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
    pub(in crate::limit) fn take_back(&mut self, terms: &Terms, grant: Grant) {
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
    pub(in crate::limit) fn catch_up(&mut self, started: usize, completed: usize, failed: usize) {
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

    /// Ends a run of changes that one reading of the clock serves.
    #[inline]
    pub(in crate::limit) fn forget_time(&mut self) {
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

    pub(in crate::limit) fn set_limit(&mut self, limit: usize) {
        self.limit = limit;
        if let Some(adaptive) = self.adaptive.as_mut().filter(|_| limit > 0) {
            adaptive.restart_at(limit);
            self.limit = adaptive.limit();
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
