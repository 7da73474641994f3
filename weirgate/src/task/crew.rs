//! A keeper's record of its workers: which job each one runs, and which are free for another.
//!
//! This is plain data under the keeper's lock.
//!
//! 1. A job with a slot has a seat, or else is in the line for a worker.
//! 2. While the line is not empty, a [`Recruiter`] is on duty on its jobs' runtime.

use std::collections::VecDeque;
use std::mem;
use std::task::Waker;

use slab::Slab;

use super::{BURST, Header, Home, JobRef, Quota, Recruiter, launch};
use crate::sync::this_thread;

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

/// Where a recruiter was started. A job from another thread must not wait for this one to be free.
#[derive(Clone)]
pub(crate) struct Origin {
    home: Home,
    thread: usize,
}

impl Origin {
    /// Whether `job`, which this thread is handing in, may wait in the line.
    #[inline]
    pub(crate) fn is_shared_by(&self, job: &Header) -> bool {
        self.thread == this_thread() && self.home.is(&job.home)
    }
}

/// How a job that has been given a slot gets a worker.
pub(crate) enum Start {
    Launch(JobRef),
    LaunchWithRecruiter(JobRef),
    /// Wake this spare worker, and drop the job that it ran last.
    Rouse(Waker, JobRef),
}

impl Start {
    /// Call outside the keeper's lock.
    #[inline]
    pub(crate) fn apply(self) {
        match self {
            Self::Launch(job) => launch(job),
            Self::LaunchWithRecruiter(job) => {
                // In this order, as other threads cannot steal the task that was spawned last.
                spawn_recruiter(job.header());
                launch(job);
            }
            Self::Rouse(worker, _last_job) => worker.wake(),
        }
    }
}

fn spawn_recruiter(job: &Header) {
    let keeper = job.keeper.clone().expect("the crew is its keeper's");
    let mut hired = Vec::new();
    job.home.spawn(Recruiter::new(move |quota| {
        let is_on_duty = keeper.hire(quota, &mut hired);
        hired.drain(..).for_each(launch);
        is_on_duty
    }));
}

#[derive(Default)]
pub(crate) struct Crew {
    seats: Slab<Seat>,
    spares: Vec<Spare>,
    line: VecDeque<JobRef>,
    /// Where the recruiter was started, if there is one.
    recruiting: Option<Origin>,
    /// Jobs that workers took from the line since the recruiter's last turn.
    taken: usize,
    launches: usize,
}

impl Crew {
    pub(crate) fn busy(&self) -> usize {
        self.seats.len() - self.spares.len() + self.line.len()
    }

    #[inline]
    pub(crate) fn has_line(&self) -> bool {
        !self.line.is_empty()
    }

    #[inline]
    pub(crate) fn recruiting(&self) -> Option<&Origin> {
        self.recruiting.as_ref()
    }

    /// A crew that has launched few workers has too little work for lingering to pay.
    pub(crate) fn wants_spare(&self) -> bool {
        self.spares.len() < MAX_SPARES && self.launches >= BURST
    }

    pub(crate) fn jobs(&self) -> Vec<JobRef> {
        let seated = self.seats.iter().filter_map(|(_, seat)| match seat {
            Seat::Busy(job) => Some(job),
            Seat::Spare(_) => None,
        });
        seated.chain(&self.line).cloned().collect()
    }

    /// Gives `job` to a spare worker, a place in the line, or a seat for a new worker.
    #[inline]
    pub(crate) fn assign(&mut self, job: JobRef, limit: usize) -> Option<Start> {
        let header = job.header();
        let fits = |spare: &mut Spare| spare.last_job.header().home.is(&header.home);
        if let Some(spare) = self.spares.pop_if(fits) {
            header.set_seat(spare.seat);
            self.seats[spare.seat] = Seat::Busy(job);
            return Some(Start::Rouse(spare.waker, spare.last_job));
        }
        if self.recruiting().is_some_and(|it| it.is_shared_by(header)) {
            self.line.push_back(job);
            return None;
        }
        self.seat(&job);
        self.launches = self.launches.wrapping_add(1);
        if self.recruiting.is_none() && self.may_be_bursting(limit) && !header.home.is_pool() {
            let (home, thread) = (header.home.clone(), this_thread());
            self.recruiting = Some(Origin { home, thread });
            return Some(Start::LaunchWithRecruiter(job));
        }
        Some(Start::Launch(job))
    }

    /// Moves jobs that came from the recruiter's origin to the line.
    pub(crate) fn line_up(&mut self, jobs: &mut Vec<JobRef>) {
        self.line.extend(jobs.drain(..));
    }

    /// Takes the first job in the line, if a worker of `home` can run it.
    #[inline]
    pub(crate) fn next_in_line(&mut self, home: &Home) -> Option<JobRef> {
        if self.line.is_empty() || !self.recruiting()?.home.is(home) {
            return None;
        }
        self.taken += 1;
        self.line.pop_front()
    }

    /// The recruiter's turn: seats the jobs that it is to launch. False if that ends its duty.
    pub(crate) fn hire(&mut self, quota: Quota, hired: &mut Vec<JobRef>) -> bool {
        let hires = quota.hires(mem::take(&mut self.taken), self.seats.len());
        if self.line.is_empty() {
            self.recruiting = None;
        }
        hired.extend(self.line.drain(..hires.min(self.line.len())));
        for job in hired {
            self.seat(job);
        }
        self.recruiting.is_some()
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

    /// Any launch under a wide limit may be part of a burst, so one in so many is taken for one.
    #[inline]
    fn may_be_bursting(&self, limit: usize) -> bool {
        if cfg!(weirgate_loom) {
            // A model has few threads to spare, and that of a scope has none.
            return self.launches == 1 && (2..usize::MAX).contains(&limit);
        }
        limit > BURST && self.launches.is_multiple_of(BURST)
    }

    #[inline]
    fn seat(&mut self, job: &JobRef) {
        let seat = self.seats.insert(Seat::Busy(job.clone()));
        job.header().set_seat(seat);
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
