//! What the rest of the limiter may ask of the admission, which changes nothing.

use tokio::time::Instant;

use super::Admission;
use crate::limit::fairness::Held;
use crate::limit::stats::Stats;
use crate::limit::supply::Demand;
use crate::limit::terms::Key;
use crate::queue::Ticket;

impl<W> Admission<W> {
    #[inline]
    pub(in crate::limit) fn is_adaptive(&self) -> bool {
        self.adaptive.is_some()
    }

    /// Whether a newcomer that finds no slot has to be seen under the lock all the same.
    #[inline]
    pub(in crate::limit) fn minds_refusals(&self) -> bool {
        self.is_closed || self.is_unavailable || self.adaptive.is_some() || self.quotas.is_some()
    }

    #[inline]
    pub(in crate::limit) fn has_quotas(&self) -> bool {
        self.quotas.is_some()
    }

    /// The slots that plain work may take with no decision. An adaptive limit has to see each call.
    #[inline]
    pub(in crate::limit) fn spare_slots(&self) -> usize {
        let is_plain =
            self.adaptive.is_none() && self.quotas.as_ref().is_none_or(|it| it.are_steady());
        match !self.is_closed && self.queue.is_empty() && is_plain {
            true => self.limit.saturating_sub(self.active),
            false => 0,
        }
    }

    /// Whether plain work has quotas to pass.
    #[inline]
    pub(in crate::limit) fn is_rated(&self) -> bool {
        self.quotas.as_ref().is_some_and(|it| it.bind_all())
    }

    /// When a waiter that a rate or a pause holds may be able to start.
    #[inline]
    pub(in crate::limit) fn next_due(&self) -> Option<Instant> {
        let quotas = self.quotas.as_ref().filter(|_| !self.queue.is_empty())?;
        let of_keys = self.fairness.as_ref().and_then(|it| it.first_hold_ends());
        quotas.instant_of(of_keys.into_iter().chain(quotas.throttled_until).min()?)
    }

    #[inline]
    pub(in crate::limit) fn queued(&self) -> usize {
        self.queue.len()
    }

    /// Whether all who wait do so for a rate or a pause.
    pub(in crate::limit) fn is_throttled(&self) -> bool {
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
    pub(in crate::limit) fn lacks_slots(&self) -> bool {
        self.limit > 0 && self.active > 0 && !self.is_throttled()
    }

    /// Whether a waiter can start only once a slot is freed. If so, gives the key whose slot that has
    /// to be, if any, and when the waiter, or the heavy one that it is behind, gives up.
    pub(in crate::limit) fn stuck_behind(
        &mut self,
        ticket: Ticket,
    ) -> Option<(Key, Option<Instant>)> {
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
    pub(in crate::limit) fn held(&self, key: Key) -> Option<Held> {
        if key.is_some() {
            return self.fairness.as_ref()?.held_of(key);
        }
        let (slots, moves) = (self.active, self.moves);
        (self.lacks_slots() && !self.is_set_from_outside).then_some(Held { slots, moves })
    }

    /// The keys whose waiters are held by `key_limit`.
    pub(in crate::limit) fn full_keys(&self) -> impl Iterator<Item = Key> {
        self.fairness.iter().flat_map(|it| it.held_by_slots())
    }

    /// Whether a newcomer that has to wait is refused. A fair queue takes every newcomer in.
    #[inline]
    pub(in crate::limit) fn is_full(&self) -> bool {
        self.queue.len() >= self.capacity && self.fairness.is_none()
    }

    /// Whether a newcomer that joins the queue may go first, or lose out, at once.
    #[inline]
    pub(in crate::limit) fn may_decide_newcomer(&self) -> bool {
        self.queue.len() >= self.capacity || self.active < self.limit
    }

    #[inline]
    pub(in crate::limit) fn is_idle(&self) -> bool {
        self.active == 0 && self.queue.is_empty() && (self.set_aside == 0 || self.is_stopping)
    }

    /// The pieces of work that have slots.
    pub(in crate::limit) fn running(&self) -> usize {
        self.active - self.fairness.as_ref().map_or(0, |it| it.extra_slots)
    }

    /// Exact once the queue has been served.
    pub(in crate::limit) fn demand(&self) -> Demand {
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
    pub(in crate::limit) fn stats(&self) -> Stats {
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
