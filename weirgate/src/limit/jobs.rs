//! Submitted work in a limiter's queue.
//!
//! Nobody polls a queued job, so one with a `max_wait` has a task that times its wait.

use std::sync::Arc;

use tokio::runtime::Handle;
use tokio::sync::oneshot;
use tokio::time::Instant;

use super::admission::{Arrival, Patience};
use super::grants::SharedTerms;
use super::shared::Shared;
use super::state::{Submission, Timing, Waiter};
use super::stats::Event;
use super::terms::Terms;
use crate::clock::{has_passed, until};
use crate::error::Rejected;
use crate::owner::Ending;
use crate::queue::Ticket;
use crate::task::{Executor, Failure, Hold, Job, JobQueue, QueuedJob, Route, Setup, Start, Task};
use crate::watch::probe::{Need, Waiting};

impl Shared {
    /// Submits work from the user's code, to run on the current runtime.
    #[track_caller]
    #[inline]
    pub(super) fn submit<F: Future<Output: Send> + Send + 'static>(
        self: &Arc<Self>,
        future: F,
        failure: Failure<F::Output>,
        terms: &Terms,
    ) -> Task<F::Output> {
        let (executor, mut setup) = (Executor::current(), Setup::detachable());
        setup.site = terms.site_or_caller();
        self.submit_to(executor, future, setup, failure, terms)
    }

    #[inline(always)]
    pub(super) fn submit_to<F: Future<Output: Send> + Send + 'static>(
        self: &Arc<Self>,
        executor: Executor,
        future: F,
        setup: Setup,
        failure: Failure<F::Output>,
        terms: &Terms,
    ) -> Task<F::Output> {
        let kept = self.keep(terms);
        let terms = kept.as_deref().unwrap_or(terms);
        let queue: Arc<dyn JobQueue> = match &kept {
            Some(terms) => Arc::new(OnTerms(self.clone(), terms.clone())),
            None => self.clone(),
        };
        let route = Route {
            queue,
            id: 0,
            executor,
            is_timed: self.is_metered(),
        };
        let (job, task) = Job::new(future, setup.through(route), failure);
        task.queued_at(self.admit(job.boxed(), terms, kept.clone()))
    }

    /// Starts, queues or refuses a job. Gives its ticket if it has to wait.
    fn admit(self: &Arc<Self>, job: QueuedJob, terms: &Terms, kept: SharedTerms) -> Option<Ticket> {
        let (due, mut wait_ends) = (self.due(terms.max_wait), None);
        let timing = (due.is_some() || self.is_metered()).then(Box::<Timing>::default);
        let (node, mut submission) = (job.node().clone(), Submission { job, timing });
        let ticket = self.edit(|state, effects| {
            let arrival = state.admission.arrive(terms, Patience::Until(due));
            if arrival.is_ok() {
                state.jobs.push((node, kept));
            }
            match arrival {
                Ok(Arrival::Granted(grant)) => state.start(submission, grant, effects),
                Err(reason) => effects.refuse(submission, reason),
                Ok(Arrival::MustWait) => {
                    if let Some(timing) = &mut submission.timing {
                        timing.since = self.is_metered().then(Instant::now);
                        (timing.timer, wait_ends) = due.map(|_| oneshot::channel()).unzip();
                    }
                    return Some(
                        state
                            .admission
                            .enqueue(|| Waiter::Job(submission), terms, due),
                    );
                }
            }
            None
        })?;
        if let Some(wait_ends) = wait_ends {
            let shared = Some(self.clone());
            let timer = WaitTimer {
                shared,
                ticket,
                due,
            };
            Handle::current().spawn(timer.run(wait_ends));
        }
        Some(ticket)
    }

    fn remove_job(&self, ticket: Ticket, reason: Option<Rejected>) -> Option<QueuedJob> {
        match self.edit(|state, _| state.admission.remove(ticket, reason))? {
            Waiter::Job(submission) => Some(submission.job),
            Waiter::Caller(..) => unreachable!("the ticket is a job's"),
        }
    }

    #[inline]
    fn release_job(
        &self,
        ending: Ending,
        terms: &Terms,
        hold: &Hold,
        is_late: bool,
    ) -> Option<QueuedJob> {
        if let Some(since) = hold.since() {
            self.report(|| Event::Held(since.elapsed()));
        }
        self.edit_and_hand_over(|state| {
            state.jobs.running -= 1;
            state.admission.release(Some(ending), terms, hold, is_late);
        })
    }
}

impl JobQueue for Shared {
    fn withdraw(&self, ticket: Ticket) -> Option<QueuedJob> {
        self.remove_job(ticket, None)
    }

    fn release(&self, _: u64, ending: Ending, hold: &Hold, is_late: bool) -> Option<QueuedJob> {
        self.release_job(ending, Terms::PLAIN, hold, is_late)
    }

    fn start(&self) -> Option<Start> {
        Some(self.edit(|state, _| state.admission.start(Terms::PLAIN)))
    }

    fn need(&self, waiting: Waiting) -> Need {
        Need::Slot(self.me.clone(), waiting)
    }
}

/// The queue of a job that has terms of its own, so that plain jobs need carry none.
struct OnTerms(Arc<Shared>, Arc<Terms>);

impl JobQueue for OnTerms {
    fn withdraw(&self, ticket: Ticket) -> Option<QueuedJob> {
        self.0.withdraw(ticket)
    }

    fn release(&self, _: u64, ending: Ending, hold: &Hold, is_late: bool) -> Option<QueuedJob> {
        self.0.release_job(ending, &self.1, hold, is_late)
    }

    fn start(&self) -> Option<Start> {
        Some(self.0.edit(|state, _| state.admission.start(&self.1)))
    }

    fn need(&self, waiting: Waiting) -> Need {
        self.0.need(waiting)
    }
}

/// Takes a job out of the queue when it is dropped: at `due`, or with the job's runtime.
struct WaitTimer {
    /// `None` once the job has left by itself.
    shared: Option<Arc<Shared>>,
    ticket: Ticket,
    due: Option<Instant>,
}

impl WaitTimer {
    async fn run(mut self, wait_ends: oneshot::Receiver<()>) {
        if until(self.due, wait_ends).await.is_some() {
            self.shared = None;
        }
    }
}

impl Drop for WaitTimer {
    fn drop(&mut self) {
        let Some(shared) = &self.shared else {
            return;
        };
        // A job that is due at the same instant is in time.
        shared.edit(|_, _| ());
        let reason = has_passed(self.due).then_some(Rejected::TimedOut);
        if let Some((job, reason)) = shared.remove_job(self.ticket, reason).zip(reason) {
            job.refuse(reason);
        }
    }
}
