//! The wait queue: first in, first out, and any waiter can leave.
//!
//! A waiter that leaves from the middle leaves a gap. Gaps are swept out once they outnumber the
//! waiters, so memory follows use and the front is never a gap.

use std::collections::VecDeque;

/// An empty queue keeps room for this many waiters.
const KEPT_CAPACITY: usize = 1 << 16;

/// Names one wait. Tickets count up and are never reused.
pub(crate) type Ticket = u64;

pub(crate) struct Queue<W> {
    line: VecDeque<(Ticket, Option<W>)>,
    len: usize,
    next_ticket: Ticket,
}

impl<W> Default for Queue<W> {
    fn default() -> Self {
        Self {
            line: VecDeque::new(),
            len: 0,
            next_ticket: 0,
        }
    }
}

impl<W> Queue<W> {
    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.len
    }

    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The ticket that the next waiter will get.
    #[inline]
    pub(crate) fn next_ticket(&self) -> Ticket {
        self.next_ticket
    }

    #[inline(always)]
    pub(crate) fn push(&mut self, waiter: impl FnOnce() -> W) -> Ticket {
        let ticket = self.next_ticket;
        self.next_ticket += 1;
        self.len += 1;
        // Made in place: moving a waiter that has just been written stalls the processor.
        self.line
            .push_back_mut((ticket, None))
            .1
            .get_or_insert_with(waiter);
        ticket
    }

    /// The waiters' tickets, front first.
    pub(super) fn tickets(&self) -> impl Iterator<Item = Ticket> {
        self.waiters_from(0).map(|(ticket, _)| ticket)
    }

    /// The waiters whose tickets are `first` or later, front first.
    pub(super) fn waiters_from(&self, first: Ticket) -> impl Iterator<Item = (Ticket, &W)> {
        let start = self.line.partition_point(|entry| entry.0 < first);
        let entries = self.line.range(start..);
        entries.filter_map(|(ticket, waiter)| Some((*ticket, waiter.as_ref()?)))
    }

    #[inline(always)]
    pub(crate) fn pop(&mut self) -> Option<(Ticket, W)> {
        let (ticket, waiter) = self.line.pop_front()?;
        self.note_departure();
        Some((ticket, waiter.expect("the front is never a gap")))
    }

    pub(super) fn last_mut(&mut self) -> Option<&mut W> {
        self.line.back_mut()?.1.as_mut()
    }

    pub(crate) fn get_mut(&mut self, ticket: Ticket) -> Option<&mut W> {
        self.entry(ticket)?.as_mut()
    }

    pub(crate) fn remove(&mut self, ticket: Ticket) -> Option<W> {
        let waiter = self.entry(ticket)?.take()?;
        self.note_departure();
        Some(waiter)
    }

    fn entry(&mut self, ticket: Ticket) -> Option<&mut Option<W>> {
        // Until gaps are swept out, a ticket's place follows from the front's.
        let unswept = usize::try_from(ticket.checked_sub(self.line.front()?.0)?).ok();
        let is_there = |index: &usize| self.line.get(*index).is_some_and(|it| it.0 == ticket);
        let search = || self.line.binary_search_by_key(&ticket, |it| it.0).ok();
        let index = unswept.filter(is_there).or_else(search)?;
        Some(&mut self.line[index].1)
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
