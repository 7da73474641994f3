//! What a scope shares with its children: whether it goes on, and what admits them.
//!
//! 1. Whoever raises `STOPPING` decides the result, unless there is a panic. No child starts after.
//! 2. `ENDED` with no child left in the node means that no code of the scope can still be running.

use std::mem;
use std::sync::Arc;
use std::task::Waker;

use tokio::time::Instant;

use super::limit::Limit;
use crate::context::{Cancellation, Fingerprint};
use crate::owner::Node;
use crate::sync::{AtomicU8, AtomicUsize, Mutex, Ordering};
use crate::watch::{Details, Kind, Listed, Row};

const STOPPING: u8 = 1;
const ENDED: u8 = 2;

/// A scope's node. Its children are the spawned ones, and the tasks that the scope has cancelled.
pub(super) type ScopeNode = Node<Status>;

pub(super) struct Status {
    flags: AtomicU8,
    pub(super) driver: Waker,
    /// The deadline and the signal that spawned children get.
    pub(super) cancellation: Option<Cancellation>,
    /// The context that the scope is polled in.
    pub(super) context: Fingerprint,
    pub(super) has_grace: bool,
    pub(super) limit: Option<Arc<Limit>>,
    /// Those who await a value that will never come.
    orphans: Mutex<Vec<Waker>>,
    /// How many forks there were when the driver last stopped, for a dump.
    forks: AtomicUsize,
}

impl Status {
    pub(super) fn new(
        driver: Waker,
        cancellation: Option<Cancellation>,
        has_grace: bool,
        limit: Option<usize>,
    ) -> Self {
        Self {
            flags: AtomicU8::new(0),
            driver,
            cancellation,
            context: Fingerprint::current(),
            has_grace,
            limit: limit.map(Limit::new),
            orphans: Mutex::default(),
            forks: AtomicUsize::new(0),
        }
    }

    #[inline]
    pub(super) fn is_stopping(&self) -> bool {
        self.flags.load(Ordering::Acquire) & STOPPING != 0
    }

    /// Whether the driver has finished, or has been dropped.
    #[inline]
    pub(super) fn is_over(&self) -> bool {
        self.flags.load(Ordering::Acquire) & ENDED != 0
    }

    #[inline]
    pub(super) fn set_forks(&self, forks: usize) {
        self.forks.store(forks, Ordering::Relaxed);
    }

    /// True for the one caller that stops the scope.
    pub(super) fn stop(&self) -> bool {
        self.flags.fetch_or(STOPPING, Ordering::AcqRel) & STOPPING == 0
    }

    /// Ends a scope, unless it has been stopped.
    pub(super) fn try_end(&self) -> bool {
        let flags = &self.flags;
        let ended = flags.compare_exchange(0, ENDED, Ordering::AcqRel, Ordering::Acquire);
        ended.is_ok()
    }
}

impl Listed for ScopeNode {
    fn list(&self, rows: &mut Vec<Row>) {
        let children = self.list_children(rows) + self.data.forks.load(Ordering::Relaxed);
        let deadline = self
            .data
            .cancellation
            .as_ref()
            .and_then(Cancellation::deadline);
        rows.push(self.row(Kind::Scope).with(Details {
            running: Some(children),
            deadline_in: deadline.map(|it| it.saturating_duration_since(Instant::now())),
            ..Details::default()
        }));
    }
}

impl ScopeNode {
    #[inline]
    pub(super) fn has_ended(&self) -> bool {
        self.data.is_over() && self.census().alive == 0
    }

    /// Ends a scope that has been stopped. If it was dropped, children may outlast this.
    pub(super) fn end(self: &Arc<Self>) {
        self.data.flags.fetch_or(ENDED, Ordering::AcqRel);
        let node = self.clone();
        self.when_empty(move || {
            let orphans = mem::take(&mut *node.data.orphans.lock());
            orphans.into_iter().for_each(Waker::wake);
        });
    }

    /// Has `waker` woken when the scope ends. False if nothing can still stop the one who waits.
    pub(super) fn add_orphan(&self, waker: &Waker) -> bool {
        let mut orphans = self.data.orphans.lock();
        if !orphans.last().is_some_and(|last| last.will_wake(waker)) {
            orphans.push(waker.clone());
        }
        drop(orphans);
        !self.has_ended()
    }
}
