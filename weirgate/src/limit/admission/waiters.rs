//! Joining and leaving the queue, and who is next in it.

use tokio::time::Instant;

use super::{Admission, Decided, Grant, Waiter};
use crate::clock::has_passed;
use crate::error::Rejected;
use crate::limit::terms::Terms;
use crate::queue::Ticket;

impl<W> Admission<W> {
    #[inline]
    pub(super) fn index_for(&mut self, terms: &Terms) {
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
    pub(in crate::limit) fn requeue(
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
    pub(in crate::limit) fn enqueue(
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

    pub(in crate::limit) fn new_ticket(&mut self) -> Ticket {
        self.queue.new_ticket()
    }

    /// The waiter that has to go, if such work is throttled and more than `places` wait.
    pub(in crate::limit) fn throttled_beyond(
        &mut self,
        terms: &Terms,
        places: usize,
    ) -> Option<Ticket> {
        if self.queue.len() <= places || self.refusal_for(terms) != Rejected::Throttled {
            return None;
        }
        match &mut self.fairness {
            Some(fairness) => Some(fairness.next_to_evict()?.0),
            None => Some(self.tickets_after(places).into_iter().rfind(|it| !it.1)?.0),
        }
    }

    pub(in crate::limit) fn waiter(&mut self, ticket: Ticket) -> Option<&mut W> {
        self.queue.get_mut(ticket).map(|waiter| &mut waiter.who)
    }

    /// Takes a waiter out of the queue: refused for `reason`, or else withdrawn.
    pub(in crate::limit) fn remove(
        &mut self,
        ticket: Ticket,
        reason: Option<Rejected>,
    ) -> Option<W> {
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
    pub(in crate::limit) fn next(&mut self) -> Option<Decided<W>> {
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

    /// The tickets of all waiters but the first `kept`, and whether each waits for room.
    pub(in crate::limit) fn tickets_after(&self, kept: usize) -> Vec<(Ticket, bool)> {
        let excess = (self.queue.len() > kept).then(|| self.queue.iter().skip(kept));
        excess
            .into_iter()
            .flatten()
            .map(|it| (it.0, it.1.waits_for_room))
            .collect()
    }
}
