//! What sets one piece of work apart from the rest.

use std::hash::{Hash, Hasher};
use std::panic::Location;
use std::time::Duration;

use siphasher::sip::SipHasher13;

use super::quota::Amount;
use crate::watch::Site;

/// Who goes first. Work of a lower priority runs only while none of a higher one waits.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Priority {
    /// Served last, and evicted first.
    Low,
    /// That of all work that is given none.
    #[default]
    Normal,
    /// Served first, and evicted last.
    High,
}

/// A hash of the caller's key, so that a key of any size costs the same.
pub(super) type Key = Option<u64>;

/// Processes that share a limit have to agree on this, so it is unseeded and must not change.
pub(super) fn hash_key(key: impl Hash) -> u64 {
    let mut hasher = SipHasher13::new();
    key.hash(&mut hasher);
    hasher.finish()
}

/// The options that [`Terms`] and a `Request` share, for a type that has `terms_mut`.
macro_rules! setters {
    () => {
        /// Takes `weight` slots, and still one place in the queue. A weight of 0 takes one slot.
        ///
        /// While it is next in turn, lighter work does not pass it. Work that is heavier than the
        /// limit runs alone.
        pub fn weight(mut self, weight: usize) -> Self {
            self.terms_mut().weight = weight.max(1);
            self
        }

        /// Goes ahead of all waiting work of a lower priority. Running work is never stopped for it.
        pub fn priority(mut self, priority: crate::Priority) -> Self {
            self.terms_mut().priority = priority;
            self
        }

        /// Shares the limit fairly among keys, such as tenants: a free slot goes to the waiting key
        /// that has the fewest.
        ///
        /// One key may use the whole limit while no other waits. Keys are equal when they hash
        /// alike, so use one type for them. A key with no work costs no memory.
        pub fn key(mut self, key: impl std::hash::Hash) -> Self {
            self.terms_mut().key = Some(super::terms::hash_key(key));
            self
        }

        /// Counts `cost` against each [`cost_rate`](crate::LimiterBuilder::cost_rate). The default is 1.
        ///
        /// Work that costs more than a whole rate starts when nothing else has for a period, and the
        /// periods after it pay for the rest.
        pub fn cost(mut self, cost: u64) -> Self {
            self.terms_mut().cost = cost;
            self
        }

        /// Waits for room when the queue is full, instead of being refused. It is never evicted.
        ///
        /// This is backpressure, for callers whose number is bounded some other way, as in a
        /// [`fan_out`](crate::fan_out). Nothing else bounds how many wait like this.
        pub fn wait_for_room(mut self) -> Self {
            self.terms_mut().waits_for_room = true;
            self
        }

        /// Replaces the limiter's [`max_wait`](crate::LimiterBuilder::max_wait).
        pub fn max_wait(mut self, wait: std::time::Duration) -> Self {
            self.terms_mut().max_wait = Some(wait);
            self
        }

        /// Gives the line that warnings and dumps show for this work, in place of the call's own.
        ///
        /// This is for middleware, which has the line of its user from `#[track_caller]`.
        pub fn site(mut self, site: &'static std::panic::Location<'static>) -> Self {
            self.terms_mut().site = Some(site);
            self
        }
    };
}
pub(super) use setters;

/// The options of one [`Request`](crate::Request), as a value to pass to [`Admit`](crate::Admit).
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[must_use]
pub struct Terms {
    pub(super) weight: usize,
    pub(super) priority: Priority,
    pub(super) key: Key,
    pub(super) cost: u64,
    pub(super) waits_for_room: bool,
    pub(super) max_wait: Option<Duration>,
    pub(super) is_returning: bool,
    /// What an adaptive limit knows the work by. 0 under any other.
    pub(super) id: u64,
    pub(super) site: Option<Site>,
}

impl Terms {
    pub(crate) const PLAIN: &Self = &Self::new();

    /// Weight and cost 1, normal priority, no key and the limiter's own `max_wait`.
    pub const fn new() -> Self {
        Self {
            weight: 1,
            priority: Priority::Normal,
            key: None,
            cost: 1,
            waits_for_room: false,
            max_wait: None,
            is_returning: false,
            id: 0,
            site: None,
        }
    }

    setters!();

    fn terms_mut(&mut self) -> &mut Self {
        self
    }

    /// The [`priority`](Self::priority) that was set.
    pub const fn get_priority(&self) -> Priority {
        self.priority
    }

    /// The hash of the [`key`](Self::key), if one was set.
    ///
    /// It is the same in all processes whose `Hash` gives the same bytes for the key.
    pub const fn key_hash(&self) -> Option<u64> {
        self.key
    }

    #[track_caller]
    #[inline]
    pub(crate) fn site_or_caller(&self) -> Site {
        self.site.unwrap_or(Location::caller())
    }

    #[inline]
    pub(super) fn amount(&self) -> Amount {
        Amount::one(self.cost)
    }

    /// Whether it may go before plain work that came earlier.
    pub(super) fn may_pass_others(&self) -> bool {
        self.priority > Priority::Normal || self.key.is_some()
    }

    /// Whether the work needs more than first come, first served.
    #[inline]
    pub(super) fn needs_fairness(&self) -> bool {
        self.weight != 1
            || self.cost != 1
            || self.priority != Priority::Normal
            || self.key.is_some()
    }
}

impl Default for Terms {
    fn default() -> Self {
        Self::new()
    }
}
