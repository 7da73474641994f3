//! What dumps and the watchdog see of a caller.

use std::task::{Context, Poll};

use super::{Claim, Nesting, SharedRef, Stage};
use crate::task::JobQueue;
use crate::watch::probe::{self, Need, Waiting};
use crate::watch::{Activity, Record};

impl<S: SharedRef> Claim<S> {
    /// What the caller waits for, while it is queued.
    pub(in crate::limit) fn need(&self) -> Need {
        let (Stage::Queued(ticket), Some(record)) = (self.stage, &self.record) else {
            return Need::Unknown;
        };
        let (since, site) = (record.since(), self.site);
        self.shared.need(Waiting {
            since,
            ticket,
            site,
        })
    }

    /// A `run` is pinned, and needs an id before it has a record.
    #[inline(always)]
    fn id(&self) -> Activity {
        match &self.record {
            Some(record) if !S::IS_RUN => record.id(),
            _ => Activity::at(self),
        }
    }

    #[inline(never)]
    pub(super) fn new_record(&self, is_waiting: bool) -> Record {
        let id = S::IS_RUN.then(|| self.id());
        Record::new(Activity::at(&*self.shared), id, self.site, is_waiting)
    }

    /// Shows a holder that did not wait in dumps.
    #[inline]
    pub(in crate::limit) fn record_holder(&mut self) {
        if self.record.is_none() && matches!(self.stage, Stage::Holding) {
            self.record = Some(self.new_record(false));
        }
    }

    /// Polls the work that holds the slot.
    #[inline(always)]
    pub(in crate::limit) fn poll_work<T>(
        &mut self,
        cx: &mut Context<'_>,
        poll: impl FnOnce(&mut Context<'_>) -> Poll<T>,
    ) -> Poll<T> {
        let notes = probe::count_of_notes();
        let polled = probe::poll_work(self.id(), cx, poll);
        if polled.is_pending() {
            self.record_holder();
            if self.nesting.is_some() || probe::count_of_notes() != notes {
                self.note_nesting(cx);
            }
        }
        polled
    }

    /// Leaves a waker with the limiter, so that the watchdog can ask what the work waits for.
    #[inline(never)]
    fn note_nesting(&mut self, cx: &mut Context<'_>) {
        probe::with_real_waker(cx, |cx| {
            let waker = cx.waker().data().addr();
            if self.nesting.as_ref().is_some_and(|it| it.waker == waker) {
                return;
            }
            let holder = Need::Work(self.id(), Some(cx.waker().clone()));
            let mut state = self.shared.lock();
            let _stale = self
                .nesting
                .as_ref()
                .map(|it| state.nested.remove(it.ticket));
            let ticket = state.nested.push((holder, self.terms.clone()));
            drop(state);
            self.nesting = Some(Box::new(Nesting { ticket, waker }));
        });
    }

    #[inline(never)]
    pub(super) fn end_record(&mut self) {
        self.record.take().into_iter().for_each(Record::recycle);
    }
}
