//! Work that the limiter runs on a worker.

use std::sync::Arc;
use std::task::Waker;

use super::Terms;
use super::effects::{Effect, Effects};
use super::gate::{Editor, Gate, Pressure};
use super::ledger::{Arrival, Ledger, PLAIN, Party};
use crate::context::{Bounds, Signal};
use crate::error::Rejected;
use crate::task::{Ending, Header, Home, Job, JobRef, Keeper, Next, Quota, Setup, Task, backlog};

impl Gate {
    #[inline]
    pub(super) fn submit<F>(self: &Arc<Self>, future: F, setup: Setup) -> Task<F::Output>
    where
        F: Future + Send + 'static,
        F::Output: Send + 'static,
    {
        // Workers write the pressure, so it is left alone while the lobby has a place.
        if !self.lobby.has_places()
            && backlog::has_room()
            && let Err(reason) = self.shed(Pressure::Full)
        {
            return Task::refused(future, setup, reason);
        }
        let (job, task) = Job::create(future, setup, Some(self.clone()));
        self.admit(job);
        task
    }

    pub(super) fn submit_on_terms<F>(
        self: &Arc<Self>,
        future: F,
        setup: Setup,
        terms: Terms,
    ) -> Task<F::Output>
    where
        F: Future + Send + 'static,
        F::Output: Send + 'static,
    {
        let keeper = Arc::new(OnTerms(self.clone(), terms));
        let (job, task) = Job::create(future, setup, Some(keeper));
        let deadline = self.wait_deadline(job.header().bounds(), terms.max_wait);
        self.decide(job, deadline, &terms);
        task
    }

    fn admit(&self, job: JobRef) {
        let header = job.header();
        if (header.has_bounds() || self.max_wait.is_some())
            && let deadline @ Some(_) = self.wait_deadline(header.bounds(), None)
        {
            return self.decide(job, deadline, PLAIN);
        }
        if let Err(job) = self.lobby.enter(job) {
            self.decide(job, None, PLAIN);
        }
    }

    fn decide(&self, job: JobRef, deadline: Option<Bounds>, terms: &Terms) {
        self.edit_as(Editor::Submitter, |ledger, effects| {
            let arrival = ledger.arrive(terms, true);
            ledger.place(job, arrival, deadline.as_ref(), terms, effects);
        });
    }

    pub(super) fn admit_when_room(&self, job: JobRef) {
        self.edit(|ledger, effects| {
            let arrival = ledger.arrive_for_room();
            ledger.place(job, arrival, None, PLAIN, effects);
        });
    }

    #[inline]
    fn finish(&self, job: &Header, ending: Ending, terms: &Terms, worker: Option<&Waker>) -> Next {
        let mut _filed = None;
        self.edit_as(Editor::Worker, |ledger, effects| {
            ledger.release(Some(ending), terms);
            if let Some(worker) = worker {
                if let Some(next) = ledger.crew.next_in_line(&job.home) {
                    _filed = ledger.crew.succeed(job, next.clone());
                    return Next::YieldAndRun(next);
                }
                if let Some(next) = ledger.next_job_at(&job.home, effects) {
                    _filed = ledger.crew.succeed(job, next.clone());
                    return Next::Run(next);
                }
                if !ledger.closed && ledger.crew.wants_spare() {
                    ledger.crew.linger(job, worker.clone());
                    return Next::Linger;
                }
            }
            _filed = ledger.crew.dismiss(job);
            Next::Exit
        })
    }
}

impl Ledger {
    /// Starts, queues or refuses a job, as was decided on its arrival.
    #[inline]
    fn place(
        &mut self,
        job: JobRef,
        arrival: Result<Arrival, Rejected>,
        deadline: Option<&Bounds>,
        terms: &Terms,
        effects: &mut Effects,
    ) {
        match arrival {
            Ok(Arrival::Granted) => self.start_job(job, effects),
            Ok(Arrival::MustWait) => {
                let ticket = self.enqueue(Party::Job(job), terms);
                if let Some(bounds) = deadline {
                    self.time_wait(ticket, bounds, None, effects);
                }
            }
            Err(reason) => effects.push(Effect::Refuse(job, reason.into())),
        }
    }

    /// The job whose turn it is, if a worker of `home` that has just freed a slot can run it.
    #[inline(always)]
    fn next_job_at(&mut self, home: &Home, effects: &mut Effects) -> Option<JobRef> {
        match self.grant_one(effects)? {
            Party::Job(job) if job.header().home.is(home) => return Some(job),
            party => self.start(party, effects),
        }
        None
    }
}

impl Keeper for Gate {
    fn withdraw(&self, job: &Header) -> bool {
        let waiter = self.edit(|ledger, _| {
            let waiter = ledger.dequeue(job.ticket())?;
            ledger.totals.withdrawn += 1;
            Some(waiter)
        });
        waiter.is_some()
    }

    fn finished(&self, job: &Header, ending: Ending, worker: Option<&Waker>) -> Next {
        self.finish(job, ending, PLAIN, worker)
    }

    fn collect(&self, last: &Header) -> Option<JobRef> {
        self.peek(|ledger| ledger.crew.collect(last)).ok()
    }

    fn signal(&self) -> Option<&Signal> {
        self.signal.get()
    }

    fn hire(&self, quota: Quota, hired: &mut Vec<JobRef>) -> bool {
        self.edit_as(Editor::Worker, |ledger, _| ledger.crew.hire(quota, hired))
    }
}

/// The keeper of one job that has terms of its own, so that plain jobs need carry none.
struct OnTerms(Arc<Gate>, Terms);

impl Keeper for OnTerms {
    fn withdraw(&self, job: &Header) -> bool {
        self.0.withdraw(job)
    }

    fn finished(&self, job: &Header, ending: Ending, worker: Option<&Waker>) -> Next {
        self.0.finish(job, ending, &self.1, worker)
    }

    fn collect(&self, last: &Header) -> Option<JobRef> {
        self.0.collect(last)
    }

    fn hire(&self, quota: Quota, hired: &mut Vec<JobRef>) -> bool {
        self.0.hire(quota, hired)
    }
}
