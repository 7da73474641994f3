//! The list of what to close.

use std::collections::HashMap;
use std::time::Duration;
use std::{error, fmt};

use super::step::Closer;
use super::{CloseResult, Resource, Step};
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

impl Entry {
    pub(super) fn of_resource<R: Resource>(
        name: String,
        own_time: Option<Duration>,
        resource: R,
    ) -> Self {
        Self {
            step: Step::not_run(name, R::IS_PRODUCER),
            closer: Closer::of_resource(resource),
            own_time,
        }
    }

    pub(super) fn of_closure<F, Fut>(name: String, own_time: Option<Duration>, close: F) -> Self
    where
        F: FnOnce() -> Fut + Send + 'static,
        Fut: Future<Output: CloseResult> + Send,
    {
        Self {
            step: Step::not_run(name, false),
            closer: Closer::of_closure(close),
            own_time,
        }
    }
}

/// An entry with the `identity` of an earlier one adds only its own time.
// One that is not kept drops after the guard, as parameters outlive locals.
pub(super) fn add(
    registry: &Mutex<Registry>,
    identity: Option<usize>,
    entry: Entry,
) -> Result<(), ShuttingDown> {
    let mut list = registry.lock();
    if list.closed {
        let name = entry.step.name;
        return Err(ShuttingDown { name });
    }
    let next = list.waiting.len();
    let index = identity.map_or(next, |it| *list.index_by_identity.entry(it).or_insert(next));
    match list.waiting.get_mut(index) {
        Some(known) => known.own_time = entry.own_time.or(known.own_time),
        None => list.waiting.push(entry),
    }
    Ok(())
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
