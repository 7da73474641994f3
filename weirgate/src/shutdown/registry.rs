//! The list of what to close.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Duration;
use std::{error, fmt};

use super::Step;
use super::budget::nonzero_time;
use super::step::Closer;
use crate::sync::Mutex;

/// Entries leave only once it is closed, so until then an index stands for one entry.
#[derive(Default)]
pub(super) struct Registry {
    pub(super) closed: bool,
    /// The steps that have not started, oldest first.
    pub(super) waiting: Vec<Entry>,
    index_by_identity: HashMap<usize, usize>,
}

pub(super) struct Entry {
    pub(super) step: Step,
    pub(super) closer: Closer,
    pub(super) own_time: Option<Duration>,
}

// A closer that is not kept drops after the guard, as parameters outlive locals.
pub(super) fn add(
    registry: &Arc<Mutex<Registry>>,
    step: Step,
    identity: Option<usize>,
    closer: Closer,
) -> Result<Registration, ShuttingDown> {
    let mut list = registry.lock();
    if list.closed {
        return Err(ShuttingDown { name: step.name });
    }
    let next = list.waiting.len();
    let index = match identity {
        Some(identity) => *list.index_by_identity.entry(identity).or_insert(next),
        None => next,
    };
    if index == next {
        list.waiting.push(Entry {
            step,
            closer,
            own_time: None,
        });
    }
    let registry = Arc::downgrade(registry);
    Ok(Registration { registry, index })
}

/// A step that waits for the shutdown. Dropping this handle leaves it in place.
pub struct Registration {
    registry: Weak<Mutex<Registry>>,
    index: usize,
}

impl Registration {
    /// Gives the step `timeout` in place of the shutdown's `step_timeout`. The total still holds,
    /// and is the only limit with `Duration::MAX`. This has no effect once the steps have begun.
    ///
    /// The time is kept back from the steps that run before this one, though they are always left
    /// half of the time for all the steps.
    ///
    /// ```
    /// use std::time::Duration;
    /// use weirgate::{Limiter, Shutdown};
    ///
    /// let shutdown = Shutdown::new();
    /// shutdown.register("uploads", Limiter::new(8, 64))?.timeout(Duration::from_secs(20));
    /// # Ok::<(), weirgate::ShuttingDown>(())
    /// ```
    ///
    /// # Panics
    ///
    /// If `timeout` is zero.
    #[track_caller]
    pub fn timeout(self, timeout: Duration) -> Self {
        let timeout = nonzero_time("timeout", timeout);
        if let Some(registry) = self.registry.upgrade()
            && let Some(entry) = registry.lock().waiting.get_mut(self.index)
        {
            entry.own_time = Some(timeout);
        }
        self
    }
}

impl fmt::Debug for Registration {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Registration").finish_non_exhaustive()
    }
}

/// A registration came after the shutdown had begun, so closing that resource is up to the caller.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ShuttingDown {
    name: String,
}

impl fmt::Display for ShuttingDown {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "cannot register {:?}: the shutdown has begun", self.name)
    }
}

impl error::Error for ShuttingDown {}
