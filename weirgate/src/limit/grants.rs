//! Slots that callers have been given, and have not yet come for.
//!
//! A grant is in one cell, from which either its caller or the watchdog takes it in one atomic step.
//! So the caller needs no lock. If its cell is in use, or quotas bear on it, the grant waits under the lock instead.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::admission::Grant;
use super::terms::Terms;
use crate::queue::Ticket;
use crate::sync::{AtomicU64, Ordering};

const CELLS: usize = 16;
/// Tickets count up from 0, so they never get here.
const EMPTY: Ticket = Ticket::MAX;

/// A caller's terms, or `None` if they are plain.
pub(super) type SharedTerms = Option<Arc<Terms>>;

pub(super) struct GrantCells([AtomicU64; CELLS]);

impl GrantCells {
    pub(super) fn new() -> Self {
        Self(std::array::from_fn(|_| AtomicU64::new(EMPTY)))
    }

    fn tickets(&self) -> impl Iterator<Item = Ticket> {
        let cells = self.0.iter().map(|cell| cell.load(Ordering::Relaxed));
        cells.filter(|it| *it != EMPTY)
    }

    /// False if the grant is not there. Under the lock, [`Grants::take`] is sure.
    #[inline]
    pub(super) fn take(&self, ticket: Ticket) -> bool {
        let cell = &self.0[index(ticket)];
        let taken = cell.compare_exchange(ticket, EMPTY, Ordering::AcqRel, Ordering::Relaxed);
        taken.is_ok()
    }
}

#[inline]
fn index(ticket: Ticket) -> usize {
    ticket as usize % CELLS
}

/// The part that is under the lock.
#[derive(Default)]
pub(super) struct Grants {
    /// For each cell, the last grant in it that had terms. Empty until there is one.
    terms: Vec<(Ticket, SharedTerms)>,
    overflow: BTreeMap<Ticket, (SharedTerms, Grant)>,
}

impl Grants {
    #[inline(always)]
    pub(super) fn insert(
        &mut self,
        cells: &GrantCells,
        ticket: Ticket,
        terms: SharedTerms,
        grant: Grant,
    ) {
        let cell = &cells.0[index(ticket)];
        if grant.is_reserved || cell.load(Ordering::Relaxed) != EMPTY {
            self.overflow.insert(ticket, (terms, grant));
            return;
        }
        if terms.is_some() {
            self.terms.resize(CELLS, (EMPTY, None));
            self.terms[index(ticket)] = (ticket, terms);
        }
        cell.store(ticket, Ordering::Release);
    }

    /// Gives the grant's terms, unless it has been taken.
    pub(super) fn take(
        &mut self,
        cells: &GrantCells,
        ticket: Ticket,
    ) -> Option<(SharedTerms, Grant)> {
        if !cells.take(ticket) {
            return self.overflow.remove(&ticket);
        }
        let terms = self
            .terms
            .get_mut(index(ticket))
            .filter(|it| it.0 == ticket);
        Some((
            terms.and_then(|it| it.1.take()),
            Grant { is_reserved: false },
        ))
    }

    pub(super) fn move_under_lock(&mut self, cells: &GrantCells) {
        for ticket in Vec::from_iter(cells.tickets()) {
            let grant = self.take(cells, ticket);
            self.overflow.extend(grant.map(|grant| (ticket, grant)));
        }
    }

    pub(super) fn tickets(&self, cells: &GrantCells) -> impl Iterator<Item = Ticket> {
        cells.tickets().chain(self.overflow.keys().copied())
    }

    pub(super) fn len(&self, cells: &GrantCells) -> usize {
        cells.tickets().count() + self.overflow.len()
    }
}
