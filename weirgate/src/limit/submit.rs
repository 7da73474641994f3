//! Work that the limiter runs on a worker.

use std::sync::Arc;
use std::task::Waker;

use super::Terms;
use super::effects::Effect;
use super::gate::{Editor, Gate};
use super::ledger::{Arrival, PLAIN, Party};
use super::queue::Ticket;
use crate::clock::has_passed;
use crate::context::Bounds;
use crate::error::{Rejected, TaskError};
use crate::task::{Ending, Header, Job, JobRef, Keeper, Next, Setup, Task};

impl Gate {
    #[inline]
    pub(super) fn submit<F>(self: &Arc<Self>, future: F, setup: Setup) -> Task<F::Output>
    where
        F: Future + Send + 'static,
        F::Output: Send + 'static,
    {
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
        let deadline = self.wait_deadline(job.header().bounds(), &terms);
        self.decide(job, deadline, &terms);
        task
    }

    fn admit(self: &Arc<Self>, job: JobRef) {
        let deadline = self.wait_deadline(job.header().bounds(), PLAIN);
        let turned_back = match deadline {
            None => self.lobby.enter(job).err(),
            Some(_) => Some(job),
        };
        if let Some(job) = turned_back {
            self.decide(job, deadline, PLAIN);
        }
    }

    fn decide(self: &Arc<Self>, job: JobRef, deadline: Option<Bounds>, terms: &Terms) {
        let timed = deadline.clone().map(|deadline| (job.clone(), deadline));
        let ticket = self.edit_as(Editor::Submitter, |ledger, effects| {
            match ledger.arrive(terms, true) {
                Ok(Arrival::Granted) => ledger.start_job(job, effects),
                Ok(Arrival::MustWait) => {
                    return Some(ledger.enqueue(Party::Job(job), deadline, terms));
                }
                Err(reason) => effects.push(Effect::Refuse(job, reason.into())),
            }
            None
        });
        if let (Some(ticket), Some((job, deadline))) = (ticket, timed) {
            self.time_wait(&job, ticket, deadline);
        }
    }

    pub(super) fn admit_when_room(&self, job: JobRef) {
        self.edit(|ledger, effects| match ledger.arrive_for_room() {
            Ok(Arrival::Granted) => ledger.start_job(job, effects),
            Ok(Arrival::MustWait) => _ = ledger.enqueue(Party::Job(job), None, PLAIN),
            Err(reason) => effects.push(Effect::Refuse(job, reason.into())),
        });
    }

    #[inline]
    fn finish(&self, job: &Header, ending: Ending, terms: &Terms, worker: Option<&Waker>) -> Next {
        let mut _filed = None;
        self.edit_as(Editor::Worker, |ledger, effects| {
            ledger.release(Some(ending), terms);
            match ledger.grant_one(effects) {
                Some(Party::Job(next)) if worker.is_some() && next.header().home.is(&job.home) => {
                    _filed = ledger.crew.succeed(job, next.clone());
                    return Next::Run(next);
                }
                Some(party) => ledger.start(party, effects),
                None => {}
            }
            if let Some(worker) = worker.filter(|_| !ledger.closed && ledger.crew.wants_spare()) {
                ledger.crew.linger(job, worker.clone());
                return Next::Linger;
            }
            _filed = ledger.crew.dismiss(job);
            Next::Exit
        })
    }

    /// Nobody polls a queued job, so a task of its own ends its wait on time.
    fn time_wait(self: &Arc<Self>, job: &JobRef, ticket: Ticket, bounds: Bounds) {
        let (Some(runtime), Some(_)) = (job.header().home.runtime(), bounds.deadline()) else {
            return;
        };
        let wait = TimedWait {
            gate: self.clone(),
            ticket,
            bounds,
        };
        job.watch_wait(runtime.spawn(wait.run()).abort_handle());
    }
}

/// Takes a job out of the queue when it is dropped: at the deadline, or with the job's runtime.
struct TimedWait {
    gate: Arc<Gate>,
    ticket: Ticket,
    bounds: Bounds,
}

impl TimedWait {
    async fn run(self) {
        // Detaching the job can move its deadline back, or remove it.
        while let Some(deadline) = self.bounds.deadline() {
            if has_passed(Some(deadline)) {
                return;
            }
            tokio::time::sleep_until(deadline).await;
        }
        std::future::pending().await
    }
}

impl Drop for TimedWait {
    fn drop(&mut self) {
        let is_late = has_passed(self.bounds.deadline());
        self.gate.edit(|ledger, effects| {
            let Some(waiter) = ledger.dequeue(self.ticket) else {
                return;
            };
            if is_late {
                ledger.turn_away(self.ticket, waiter, Rejected::TimedOut, effects);
            } else if let Party::Job(job) = waiter.party {
                ledger.totals.withdrawn += 1;
                effects.push(Effect::Refuse(job, TaskError::Aborted));
            }
        });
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
}
