//! The wait queue: first in, first out, and any waiter can leave.
//!
//! A waiter that leaves from the middle leaves a gap. Gaps are swept out once they outnumber the
//! waiters, so memory follows use and the front is never a gap.

use std::collections::VecDeque;
use std::task::Waker;

use crate::context::Bounds;
use crate::task::JobRef;

/// An empty queue keeps room for this many waiters.
const KEPT_CAPACITY: usize = 1 << 16;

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

/// Names one wait. Tickets count up and are never reused.
pub(super) type Ticket = u64;

#[derive(Default)]
pub(super) struct Queue {
    line: VecDeque<(Ticket, Option<Waiter>)>,
    len: usize,
    next_ticket: Ticket,
}

impl Queue {
    #[inline]
    pub(super) fn len(&self) -> usize {
        self.len
    }

    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The ticket that the next waiter will get.
    #[inline]
    pub(super) fn next_ticket(&self) -> Ticket {
        self.next_ticket
    }

    #[inline]
    pub(super) fn push(&mut self, waiter: Waiter) -> Ticket {
        let ticket = self.next_ticket;
        self.next_ticket += 1;
        self.len += 1;
        self.line.push_back((ticket, Some(waiter)));
        ticket
    }

    #[inline]
    pub(super) fn pop(&mut self) -> Option<(Ticket, Waiter)> {
        let (ticket, waiter) = self.line.pop_front()?;
        self.note_departure();
        Some((ticket, waiter.expect("the front is never a gap")))
    }

    pub(super) fn get_mut(&mut self, ticket: Ticket) -> Option<&mut Waiter> {
        self.entry(ticket)?.as_mut()
    }

    pub(super) fn remove(&mut self, ticket: Ticket) -> Option<Waiter> {
        let waiter = self.entry(ticket)?.take()?;
        self.note_departure();
        Some(waiter)
    }

    fn entry(&mut self, ticket: Ticket) -> Option<&mut Option<Waiter>> {
        let index = self.line.binary_search_by_key(&ticket, |entry| entry.0);
        Some(&mut self.line[index.ok()?].1)
    }

    #[inline]
    fn note_departure(&mut self) {
        self.len -= 1;
        if self.line.len() > self.len || self.line.capacity() > KEPT_CAPACITY {
            self.tidy();
        }
    }

    fn tidy(&mut self) {
        while self.line.pop_front_if(|entry| entry.1.is_none()).is_some() {}
        if self.line.len() > 2 * self.len {
            self.line.retain(|entry| entry.1.is_some());
        }
        if self.is_empty() {
            self.line.shrink_to(KEPT_CAPACITY);
        }
    }
}
