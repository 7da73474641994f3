//! A list in order of arrival, which any member can leave: waiters, or the children of an owner.
//!
//! A member that leaves from the middle leaves a gap. Gaps are swept out once they outnumber the
//! members, so memory follows use and the front is never a gap.

use std::collections::VecDeque;
use std::ops::Range;

/// A queue does not give back room for fewer members than this.
const KEPT_CAPACITY: usize = 2048;

/// Names one member. Tickets count up and are never reused.
pub(crate) type Ticket = u64;

#[derive(Debug)]
pub(crate) struct Queue<T> {
    entries: VecDeque<(Ticket, Option<T>)>,
    len: usize,
    next_ticket: Ticket,
}

impl<T> Default for Queue<T> {
    fn default() -> Self {
        Self::new()
    }
}

/// Reads a queue that is under a lock a part at a time, so that the lock is never held for long.
#[derive(Default)]
pub(crate) struct Chunks {
    /// What is left of the tickets that there were at the first read.
    tickets: Option<Range<Ticket>>,
}

impl Chunks {
    pub(crate) const LEN: usize = 2048;

    pub(crate) fn are_read(&self) -> bool {
        self.tickets.as_ref().is_some_and(Range::is_empty)
    }

    pub(crate) fn read<T>(&mut self, queue: &Queue<T>, mut visit: impl FnMut(Ticket, &T)) {
        let Range { start, end } = self.tickets.take().unwrap_or(0..queue.next_ticket);
        let mut members = queue.iter_from(start).take_while(|it| it.0 < end);
        members
            .by_ref()
            .take(Self::LEN)
            .for_each(|it| visit(it.0, it.1));
        self.tickets = Some(members.next().map_or(end, |it| it.0)..end);
    }
}

impl<T> Queue<T> {
    pub(crate) const fn new() -> Self {
        Self {
            entries: VecDeque::new(),
            len: 0,
            next_ticket: 0,
        }
    }

    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.len
    }

    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// Every ticket below this one has left.
    #[inline]
    pub(crate) fn first_ticket(&self) -> Ticket {
        self.entries.front().map_or(self.next_ticket, |it| it.0)
    }

    #[inline(always)]
    pub(crate) fn push(&mut self, member: T) -> Ticket {
        self.push_with(|| member)
    }

    /// Makes the member in place, as moving one that has just been written stalls the processor.
    #[inline(always)]
    pub(crate) fn push_with(&mut self, member: impl FnOnce() -> T) -> Ticket {
        let ticket = self.next_ticket;
        self.next_ticket += 1;
        self.len += 1;
        self.entries.push_back((ticket, None));
        if let Some((_, place)) = self.entries.back_mut() {
            place.get_or_insert_with(member);
        }
        ticket
    }

    /// Puts a member back in the place that it has left.
    pub(crate) fn put_back(&mut self, ticket: Ticket, member: T) {
        self.len += 1;
        match self.entries.binary_search_by_key(&ticket, |it| it.0) {
            Ok(gap) => self.entries[gap].1 = Some(member),
            Err(index) => self.entries.insert(index, (ticket, Some(member))),
        }
    }

    /// A ticket for a member that is not here yet, and may be [put back](Self::put_back) with it.
    pub(crate) fn new_ticket(&mut self) -> Ticket {
        self.next_ticket += 1;
        self.next_ticket - 1
    }

    /// The members, front first.
    pub(crate) fn iter(&self) -> impl Iterator<Item = (Ticket, &T)> {
        self.iter_from(0)
    }

    /// The members from `ticket` on.
    fn iter_from(&self, ticket: Ticket) -> impl Iterator<Item = (Ticket, &T)> {
        let entries = self
            .entries
            .range(self.entries.partition_point(|it| it.0 < ticket)..);
        entries.filter_map(|(ticket, member)| Some((*ticket, member.as_ref()?)))
    }

    #[inline(always)]
    pub(crate) fn pop(&mut self) -> Option<(Ticket, T)> {
        let (ticket, member) = self.entries.pop_front()?;
        self.note_departure();
        Some((ticket, member.expect("the front is never a gap")))
    }

    pub(crate) fn get_mut(&mut self, ticket: Ticket) -> Option<&mut T> {
        self.entry(ticket)?.as_mut()
    }

    #[inline]
    pub(crate) fn remove(&mut self, ticket: Ticket) -> Option<T> {
        if ticket == self.first_ticket() {
            return self.pop().map(|(_, member)| member);
        }
        let member = self.entry(ticket)?.take()?;
        self.note_departure();
        Some(member)
    }

    #[inline]
    fn entry(&mut self, ticket: Ticket) -> Option<&mut Option<T>> {
        let index = self.position(ticket)?;
        Some(&mut self.entries[index].1)
    }

    #[inline]
    fn position(&self, ticket: Ticket) -> Option<usize> {
        // Since the last sweep, a ticket's place follows from the back's.
        let behind = usize::try_from(self.entries.back()?.0.checked_sub(ticket)?).ok();
        let unswept = behind.and_then(|behind| (self.entries.len() - 1).checked_sub(behind));
        let is_there = |index: &usize| self.entries[*index].0 == ticket;
        let search = || self.entries.binary_search_by_key(&ticket, |it| it.0).ok();
        unswept.filter(is_there).or_else(search)
    }

    #[inline]
    fn note_departure(&mut self) {
        self.len -= 1;
        if self.entries.len() > self.len || self.entries.capacity() > KEPT_CAPACITY {
            self.tidy();
        }
    }

    fn tidy(&mut self) {
        while self.entries.front().is_some_and(|it| it.1.is_none()) {
            self.entries.pop_front();
        }
        if self.entries.len() > 2 * self.len + 32 {
            self.entries.retain(|entry| entry.1.is_some());
        }
        if self.entries.capacity() > KEPT_CAPACITY.max(8 * self.entries.len()) {
            self.entries.shrink_to(KEPT_CAPACITY.max(2 * self.len));
        }
    }
}
