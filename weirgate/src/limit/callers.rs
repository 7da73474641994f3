//! The callers that wait for a slot or hold one. Jobs are in the `JobList`.
//!
//! A `run` that gets its slot on the fast path is listed only when it first returns `Pending`.

use std::task::Waker;

use super::terms::Terms;
use crate::error::Rejected;
use crate::queue::{Queue, Ticket};
use crate::watch::{Activity, Kind, Origin, Row, Site, Stamp};

/// A caller's place in the list. Its place in the queue is another ticket.
pub(super) type CallerKey = Ticket;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Stage {
    Queued,
    /// It has its slot, and has not been polled since. With when the watchdog first saw that.
    Granted(Option<Stamp>),
    /// Its slot has gone to the next. It is in no queue until it is polled.
    TakenBack,
    Refused(Rejected),
    Holding,
}

pub(super) struct Caller {
    stage: Stage,
    pub(super) ticket: Ticket,
    /// `None` if they are plain.
    pub(super) terms: Option<Box<Terms>>,
    pub(super) id: Activity,
    pub(super) kind: Kind,
    pub(super) site: Site,
    /// `since` starts again when it gets its slot.
    pub(super) origin: Origin,
    /// Has its work polled. Kept only for a holder whose work has waited for something of ours.
    pub(super) waker: Option<Waker>,
    pub(super) label: Option<String>,
}

impl Caller {
    #[inline(always)]
    pub(super) fn new(stage: Stage, id: Activity, kind: Kind, site: Site, origin: Origin) -> Self {
        Self {
            stage,
            ticket: 0,
            terms: None,
            id,
            kind,
            site,
            origin,
            waker: None,
            label: None,
        }
    }

    #[inline]
    pub(super) fn stage(&self) -> Stage {
        self.stage
    }

    #[inline]
    pub(super) fn has_slot(&self) -> bool {
        matches!(self.stage, Stage::Granted(_) | Stage::Holding)
    }

    #[inline]
    pub(super) fn terms(&self) -> &Terms {
        self.terms.as_deref().unwrap_or(Terms::PLAIN)
    }

    pub(super) fn row(&self) -> Row {
        let kind = self.label.as_ref().map_or(self.kind, |_| Kind::Request);
        let row = Row::new(kind, self.id, self.site).begun(&self.origin);
        row.named(self.label.as_deref())
    }
}

pub(super) struct Callers {
    pub(super) list: Queue<Caller>,
    /// Those that are `Granted`, and those that are `Holding`.
    pub(super) granted: usize,
    pub(super) holding: usize,
}

impl Callers {
    pub(super) fn new() -> Self {
        Self {
            list: Queue::new(),
            granted: 0,
            holding: 0,
        }
    }

    #[inline(always)]
    pub(super) fn insert(&mut self, caller: impl FnOnce(CallerKey) -> Caller) -> CallerKey {
        let caller = caller(self.list.next_ticket());
        self.count(caller.stage, |count| count + 1);
        self.list.push(caller)
    }

    #[inline(always)]
    pub(super) fn set_stage(&mut self, key: CallerKey, stage: Stage) {
        let former = std::mem::replace(&mut self.list[key].stage, stage);
        self.count(former, |count| count - 1);
        self.count(stage, |count| count + 1);
    }

    /// Drop the caller outside the lock, as it may have a waker.
    #[inline(always)]
    pub(super) fn remove(&mut self, key: CallerKey) -> Caller {
        let caller = self.list.remove(key).expect("a caller leaves once");
        self.count(caller.stage, |count| count - 1);
        caller
    }

    #[inline(always)]
    fn count(&mut self, stage: Stage, change: impl FnOnce(usize) -> usize) {
        match stage {
            Stage::Granted(_) => self.granted = change(self.granted),
            Stage::Holding => self.holding = change(self.holding),
            _ => {}
        }
    }
}
