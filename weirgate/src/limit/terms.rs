//! What sets one piece of work apart from the rest.

use std::hash::{BuildHasher, Hash, RandomState};
use std::sync::LazyLock;
use std::time::Duration;

use crate::error::nonzero;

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

/// A keyed hash of the caller's key, so that a key of any size costs the same.
pub(super) type Key = Option<u64>;

/// The options of one [`Request`](crate::Request), as a value to pass to [`Admit`](crate::Admit).
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[must_use]
pub struct Terms {
    pub(super) weight: usize,
    pub(super) priority: Priority,
    pub(super) key: Key,
    pub(super) max_wait: Option<Duration>,
}

impl Terms {
    /// Weight 1, normal priority, no key and the limiter's own `max_wait`.
    pub const fn new() -> Self {
        Self {
            weight: 1,
            priority: Priority::Normal,
            key: None,
            max_wait: None,
        }
    }

    /// See [`Request::weight`](crate::Request::weight).
    ///
    /// # Panics
    ///
    /// If `weight` is 0.
    #[track_caller]
    pub fn weight(mut self, weight: usize) -> Self {
        self.weight = nonzero("weight", weight);
        self
    }

    /// See [`Request::priority`](crate::Request::priority).
    pub fn priority(mut self, priority: Priority) -> Self {
        self.priority = priority;
        self
    }

    /// See [`Request::key`](crate::Request::key).
    pub fn key(mut self, key: impl Hash) -> Self {
        static HASHER: LazyLock<RandomState> = LazyLock::new(RandomState::new);
        self.key = Some(HASHER.hash_one(key));
        self
    }

    /// See [`Request::max_wait`](crate::Request::max_wait).
    pub fn max_wait(mut self, wait: Duration) -> Self {
        self.max_wait = Some(wait);
        self
    }

    /// Whether the work needs more than first come, first served.
    #[inline]
    pub(super) fn needs_fairness(&self) -> bool {
        self.weight != 1 || self.priority != Priority::Normal || self.key.is_some()
    }
}

impl Default for Terms {
    fn default() -> Self {
        Self::new()
    }
}
