//! Places that submitters fill without the ledger's lock, behind jobs that are waiting anyway.
//!
//! It keeps a thread that submits and the workers that finish off each other's cache lines.
//!
//! 1. The lobby is open only behind the queue, or behind the crew's line. An edit that leaves that
//!    empty closes it, and the crew's recruiter edits until its line is.
//! 2. Every edit but a worker's closes it first, so the places that it was given stay free.
//! 3. Closing moves its jobs to the queue, or with their slots to the line.

use std::mem;

use super::ledger::{Ledger, Party, Waiter};
use super::queue::Ticket;
use crate::sync::{AtomicU8, Gap, Mutex, Ordering};
use crate::task::{JobRef, Origin};

/// Bounds the work of closing the lobby.
const MOST_PLACES: usize = 1024;

/// What the lobby's jobs wait behind.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Behind {
    /// The lobby is closed.
    Nothing,
    /// Its places are places in the queue.
    Queue,
    /// Its places are free slots, and its jobs wait only for a worker.
    Line,
}

#[derive(Default)]
#[repr(C)]
pub(super) struct Lobby {
    _gap_before: Gap,
    /// A `Behind`, and `Nothing` if no place is left. It spares submitters the lock.
    vacancy: AtomicU8,
    room: Mutex<Room>,
    _gap_after: Gap,
}

#[derive(Default)]
struct Room {
    places: usize,
    next_ticket: Ticket,
    /// Set behind the line, which is not for every job.
    origin: Option<Origin>,
    jobs: Vec<JobRef>,
}

impl Lobby {
    /// Admits a job that has no deadline, or hands it back for the ledger to decide.
    #[inline]
    pub(super) fn enter(&self, job: JobRef) -> Result<(), JobRef> {
        if !self.has_places() {
            return Err(job);
        }
        let header = job.header();
        let mut room = self.room.lock();
        let origin = room.origin.as_ref();
        if room.places == 0 || origin.is_some_and(|origin| !origin.is_shared_by(header)) {
            return Err(job);
        }
        room.places -= 1;
        if room.places == 0 {
            self.show(Behind::Nothing);
        }
        if room.origin.is_none() {
            header.set_ticket(room.next_ticket);
            room.next_ticket += 1;
        }
        room.jobs.push(job);
        Ok(())
    }

    #[inline]
    pub(super) fn has_places(&self) -> bool {
        self.vacancy.load(Ordering::Relaxed) != Behind::Nothing as u8
    }

    #[inline]
    pub(super) fn has_free_slots(&self) -> bool {
        self.vacancy.load(Ordering::Relaxed) == Behind::Line as u8
    }

    #[inline]
    pub(super) fn open(&self, ledger: &mut Ledger) {
        let (behind, places) = if !ledger.queue.is_empty() {
            (Behind::Queue, ledger.room())
        } else if ledger.crew.has_line() {
            (Behind::Line, ledger.limit.saturating_sub(ledger.active))
        } else {
            return;
        };
        if places > 0 && !ledger.closed {
            self.open_behind(behind, places, ledger);
        }
    }

    fn open_behind(&self, behind: Behind, places: usize, ledger: &mut Ledger) {
        let origin = ledger.crew.recruiting().filter(|_| behind == Behind::Line);
        let mut room = self.room.lock();
        room.places = places.min(MOST_PLACES);
        room.next_ticket = ledger.queue.next_ticket();
        room.origin = origin.cloned();
        self.show(behind);
        ledger.lobby = behind;
    }

    pub(super) fn close(&self, ledger: &mut Ledger) {
        let mut room = self.room.lock();
        (room.places, room.origin) = (0, None);
        self.show(Behind::Nothing);
        if mem::replace(&mut ledger.lobby, Behind::Nothing) == Behind::Line {
            ledger.active += room.jobs.len();
            ledger.crew.line_up(&mut room.jobs);
        }
        for job in room.jobs.drain(..) {
            ledger.queue.push(|| Waiter::untimed(Party::Job(job)));
        }
    }

    #[inline]
    fn show(&self, vacancy: Behind) {
        self.vacancy.store(vacancy as u8, Ordering::Relaxed);
    }
}

impl Ledger {
    /// Whether the lobby is open, and nothing is left ahead of it.
    #[inline]
    pub(super) fn is_lobby_next(&self) -> bool {
        match self.lobby {
            Behind::Nothing => false,
            Behind::Queue => self.queue.is_empty(),
            Behind::Line => !self.crew.has_line(),
        }
    }
}
