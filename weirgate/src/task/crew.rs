//! A keeper's record of its workers: which job each one runs, and which are free for another.
//!
//! This is plain data under the keeper's lock.

use std::mem;
use std::task::Waker;

use slab::Slab;

use super::{Header, JobRef};

/// Lingering costs a poll, and few spares are ever taken when many workers end at once.
const MAX_SPARES: usize = 16;

enum Seat {
    Busy(JobRef),
    /// The worker lingers, and this is its index in `spares`.
    Spare(usize),
}

struct Spare {
    seat: usize,
    waker: Waker,
    /// The job that it ran last, which knows the worker's runtime.
    last_job: JobRef,
}

/// How a job that has been given a slot gets a worker.
pub(crate) enum Start {
    Launch(JobRef),
    /// Wake this spare worker, and drop the job that it ran last.
    Rouse(Waker, JobRef),
}

#[derive(Default)]
pub(crate) struct Crew {
    seats: Slab<Seat>,
    spares: Vec<Spare>,
}

impl Crew {
    pub(crate) fn busy(&self) -> usize {
        self.seats.len() - self.spares.len()
    }

    pub(crate) fn wants_spare(&self) -> bool {
        self.spares.len() < MAX_SPARES
    }

    pub(crate) fn jobs(&self) -> Vec<JobRef> {
        let seats = self.seats.iter();
        (seats.filter_map(|(_, seat)| match seat {
            Seat::Busy(job) => Some(job.clone()),
            Seat::Spare(_) => None,
        }))
        .collect()
    }

    /// Gives `job` to a spare worker, or a seat for a new one.
    #[inline]
    pub(crate) fn assign(&mut self, job: JobRef) -> Start {
        let header = job.header();
        let fits = |spare: &mut Spare| spare.last_job.header().home.is(&header.home);
        if let Some(spare) = self.spares.pop_if(fits) {
            header.set_seat(spare.seat);
            self.seats[spare.seat] = Seat::Busy(job);
            return Start::Rouse(spare.waker, spare.last_job);
        }
        header.set_seat(self.seats.insert(Seat::Busy(job.clone())));
        Start::Launch(job)
    }

    /// Gives `next` the seat of `finished`, and returns the reference that the seat held.
    #[inline]
    pub(crate) fn succeed(&mut self, finished: &Header, next: JobRef) -> Option<JobRef> {
        next.header().set_seat(finished.seat());
        mem::replace(&mut self.seats[finished.seat()], Seat::Busy(next)).into_job()
    }

    /// Keeps the worker of `finished` as a spare.
    pub(crate) fn linger(&mut self, finished: &Header, waker: Waker) {
        let seat = finished.seat();
        let was = mem::replace(&mut self.seats[seat], Seat::Spare(self.spares.len()));
        let last_job = was.into_job().expect("the seat of a running job is busy");
        self.spares.push(Spare {
            seat,
            waker,
            last_job,
        });
    }

    /// Frees the seat of `finished`, and returns the reference that it held.
    pub(crate) fn dismiss(&mut self, finished: &Header) -> Option<JobRef> {
        self.seats.remove(finished.seat()).into_job()
    }

    /// The job that a lingering worker has been given. If there is none, the worker is dismissed,
    /// and what its seat held is to be dropped outside the lock.
    pub(crate) fn collect(&mut self, last: &Header) -> Result<JobRef, impl Sized + use<>> {
        let index = match &self.seats[last.seat()] {
            Seat::Busy(job) => return Ok(job.clone()),
            Seat::Spare(index) => *index,
        };
        self.seats.remove(last.seat());
        let spare = self.spares.swap_remove(index);
        if let Some(moved) = self.spares.get(index) {
            self.seats[moved.seat] = Seat::Spare(index);
        }
        Err(spare)
    }
}

impl Seat {
    fn into_job(self) -> Option<JobRef> {
        match self {
            Self::Busy(job) => Some(job),
            Self::Spare(_) => None,
        }
    }
}
