//! What a [`Tentative`](crate::Tentative) wait does with slots that it has not used.

use std::mem;
use std::task::Waker;
use std::time::Duration;

use tokio::time::Instant;

use super::{Claim, SharedRef, Stage, start};
use crate::error::Rejected;
use crate::limit::state::Waiter;
use crate::limit::terms::{Key, Terms};
use crate::queue::Ticket;
use crate::task::Hold;

impl<S: SharedRef> Claim<S> {
    /// Gives back slots that were not used, and waits out a `pause` of a key, or of all, in
    /// the place of `ticket`.
    pub(in crate::limit) fn put_back(
        &mut self,
        ticket: Ticket,
        pause: impl FnOnce(&Terms) -> (Key, Duration),
        due: Option<Instant>,
        places: usize,
        waker: &Waker,
    ) {
        let (hold, terms) = (mem::replace(&mut self.hold, Hold::Plain), self.terms());
        let (key, time) = pause(terms);
        let waiter = Waiter::Caller(waker.clone(), self.terms.clone());
        let queued = self.shared.edit(|state, effects| {
            state.pause(&self.shared.grants, key, time);
            state.admission.undo_start(terms, &hold);
            if !state.admission.may_start_by(terms, due) {
                state.admission.unstarted.count_refusal(Rejected::Throttled);
                return Err(Rejected::Throttled);
            }
            state.admission.requeue(ticket, waiter, terms, due)?;
            state.bound_throttled(terms, places, effects);
            Ok(())
        });
        self.end_record();
        self.stage = queued.map_or_else(Stage::Refused, |()| Stage::Queued(ticket));
        self.record = queued.is_ok().then(|| self.new_record(true));
    }

    /// Leaves unused slots as a grant to `ticket`, which is taken back if nobody comes for it.
    pub(in crate::limit) fn set_aside(&mut self, ticket: Ticket) {
        let hold = mem::replace(&mut self.hold, Hold::Plain);
        self.shared.edit(|state, _| {
            let grant = state.admission.grant_again(self.terms(), &hold);
            let cells = &self.shared.grants;
            state
                .grants
                .insert(cells, ticket, self.terms.clone(), grant);
        });
        self.stage = Stage::Queued(ticket);
    }

    /// Takes up slots that were set aside, even in a pause that has begun since. False if they are gone.
    pub(in crate::limit) fn take_up(&mut self, ticket: Ticket) -> bool {
        let hold = self.shared.edit(|state, _| {
            let (_, grant) = state.grants.take(&self.shared.grants, ticket)?;
            Some(start(state, grant, self.terms()))
        });
        hold.map(|hold| (self.hold, self.stage) = (hold, Stage::Holding))
            .is_some()
    }

    /// Gives back slots that were not used, and counts the work as refused.
    pub(in crate::limit) fn refuse(&mut self, reason: Rejected) {
        self.shared.edit(|state, _| {
            state.admission.undo_start(self.terms(), &self.hold);
            state.admission.unstarted.count_refusal(reason);
        });
        self.end_wait(Err(reason));
    }

    /// See `State::bound_throttled`.
    pub(in crate::limit) fn bound_throttled(&self, places: usize) {
        if places < usize::MAX && self.shared.lock().admission.queued() > places {
            self.shared
                .edit(|state, effects| state.bound_throttled(self.terms(), places, effects));
        }
    }
}
