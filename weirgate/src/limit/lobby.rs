//! Places at the back of the queue that submitters fill without the ledger's lock.
//!
//! It keeps a thread that submits and the workers that finish off each other's cache lines.
//!
//! 1. The lobby is open only while the queue is not empty, so no slot is free for those in it.
//! 2. Every edit but a worker's release closes it first, which moves its waiters to the queue.

use super::ledger::{Ledger, Party, Waiter};
use super::queue::Ticket;
use crate::sync::{AtomicBool, Gap, Mutex, Ordering};
use crate::task::JobRef;

/// Bounds the work of closing the lobby.
const MOST_PLACES: usize = 1024;

#[derive(Default)]
#[repr(C)]
pub(super) struct Lobby {
    /// Spares submitters the lock while the lobby is closed.
    is_open: AtomicBool,
    room: Mutex<Room>,
    _gap: Gap,
}

#[derive(Default)]
struct Room {
    places: usize,
    next_ticket: Ticket,
    jobs: Vec<JobRef>,
}

impl Lobby {
    /// Queues a job that has no deadline, or hands it back for the ledger to decide.
    #[inline]
    pub(super) fn enter(&self, job: JobRef) -> Result<(), JobRef> {
        if !self.is_open.load(Ordering::Relaxed) {
            return Err(job);
        }
        let mut room = self.room.lock();
        if room.places == 0 {
            return Err(job);
        }
        room.places -= 1;
        job.header().set_ticket(room.next_ticket);
        room.next_ticket += 1;
        room.jobs.push(job);
        Ok(())
    }

    pub(super) fn open(&self, ledger: &mut Ledger) {
        if ledger.closed || ledger.queue.is_empty() {
            return;
        }
        let mut room = self.room.lock();
        room.places = ledger.room().min(MOST_PLACES);
        room.next_ticket = ledger.queue.next_ticket();
        self.is_open.store(true, Ordering::Relaxed);
        ledger.has_lobby = true;
    }

    pub(super) fn close(&self, ledger: &mut Ledger) {
        let mut room = self.room.lock();
        room.places = 0;
        self.is_open.store(false, Ordering::Relaxed);
        ledger.has_lobby = false;
        for job in room.jobs.drain(..) {
            let party = Party::Job(job);
            let deadline = None;
            ledger.queue.push(Waiter { party, deadline });
        }
    }
}
