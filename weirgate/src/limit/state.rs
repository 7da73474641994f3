//! What a limiter keeps under its lock: the admission, and who its waiters are.
//!
//! 1. A caller that is no longer queued has been granted a slot, unless `refusals` says otherwise.
//! 2. Nothing here runs user code: wakes, spawns and drops are left as [`Effects`].

use std::collections::BTreeMap;
use std::task::Waker;

use tokio::sync::oneshot;
use tokio::time::Instant;

use super::admission::Admission;
use super::job_list::JobList;
use crate::error::Rejected;
use crate::owner::NodeRef;
use crate::queue::Ticket;
use crate::task::QueuedJob;

pub(super) enum Waiter {
    /// Runs in its own task once it is woken.
    Caller(Waker),
    Job(Submission),
}

pub(super) struct Submission {
    pub(super) job: QueuedJob,
    /// Boxed, as most jobs have none.
    pub(super) timing: Option<Box<Timing>>,
}

/// For a job whose wait is measured or limited.
#[derive(Default)]
pub(super) struct Timing {
    pub(super) since: Option<Instant>,
    /// Dropping it ends the task that times the wait.
    pub(super) timer: Option<oneshot::Sender<()>>,
}

/// What is left to do once the lock is released. Most edits leave one wake or one job.
#[derive(Default)]
pub(super) struct Effects {
    pub(super) waker: Option<Waker>,
    pub(super) others: Vec<Effect>,
    /// The job that was given its slots last.
    pub(super) job: Option<QueuedJob>,
}

pub(super) enum Effect {
    Wake(Waker),
    Spawn(QueuedJob),
    Refuse(Submission, Rejected),
    Waited(Box<Timing>),
    Drop(Vec<NodeRef>),
}

impl Effects {
    #[inline]
    fn wake(&mut self, waker: Waker) {
        match self.waker {
            None => self.waker = Some(waker),
            Some(_) => self.others.push(Effect::Wake(waker)),
        }
    }

    #[cold]
    pub(super) fn refuse(&mut self, submission: Submission, reason: Rejected) {
        self.others.push(Effect::Refuse(submission, reason));
    }
}

// In order of use, so that a busy limiter passes few cache lines between cores.
#[repr(C)]
pub(super) struct State {
    pub(super) admission: Admission<Waiter>,
    /// The slots that `FastPermits` was given, while it is open.
    pub(super) fast_slots: Option<usize>,
    /// Whether someone waits for the limiter to be idle.
    pub(super) is_watched: bool,
    /// Why callers that have not been polled since were put out of the queue.
    pub(super) refusals: BTreeMap<Ticket, Rejected>,
    /// Counts the times that a watched limiter became idle.
    pub(super) times_idle: u64,
    /// For a shutdown to stop.
    pub(super) jobs: JobList,
}

impl State {
    pub(super) fn new(admission: Admission<Waiter>) -> Self {
        Self {
            fast_slots: None,
            is_watched: false,
            admission,
            jobs: JobList::default(),
            refusals: BTreeMap::new(),
            times_idle: 0,
        }
    }

    /// Tells each waiter whose wait is over, and forgets jobs that have ended.
    #[inline(always)]
    pub(super) fn serve(&mut self, effects: &mut Effects) {
        while let Some((ticket, waiter, verdict)) = self.admission.next() {
            match (waiter, verdict) {
                (Waiter::Caller(waker), Ok(())) => effects.wake(waker),
                (Waiter::Job(submission), Ok(())) => self.start(submission, effects),
                (waiter, Err(reason)) => self.refuse(ticket, waiter, reason, effects),
            }
        }
        if self.jobs.is_stale(self.admission.queued()) {
            let ended = self.jobs.sweep(self.admission.queued());
            effects.others.push(Effect::Drop(ended));
        }
    }

    /// Starts a job that has been given its slots.
    #[inline(always)]
    pub(super) fn start(&mut self, submission: Submission, effects: &mut Effects) {
        let Submission { job, timing } = submission;
        self.jobs.running += 1;
        if let Some(timing) = timing {
            effects.others.push(Effect::Waited(timing));
        }
        if let Some(earlier) = effects.job.replace(job) {
            effects.others.push(Effect::Spawn(earlier));
        }
    }

    #[cold]
    fn refuse(&mut self, ticket: Ticket, waiter: Waiter, reason: Rejected, effects: &mut Effects) {
        match waiter {
            Waiter::Caller(waker) => {
                self.refusals.insert(ticket, reason);
                effects.wake(waker);
            }
            Waiter::Job(submission) => effects.refuse(submission, reason),
        }
    }

    /// Refuses all waiters but the first `kept`.
    pub(super) fn trim_queue(&mut self, kept: usize, reason: Rejected, effects: &mut Effects) {
        for ticket in self.admission.tickets_after(kept) {
            let waiter = self.admission.remove(ticket, Some(reason));
            self.refuse(ticket, waiter.expect("listed above"), reason, effects);
        }
    }

    /// What became of a caller that is no longer queued. It may ask once.
    pub(super) fn verdict(&mut self, ticket: Ticket) -> Result<(), Rejected> {
        self.refusals.remove(&ticket).map_or(Ok(()), Err)
    }

    /// Whether there is news for those who wait for the limiter to drain.
    #[inline]
    pub(super) fn has_news(&mut self, has_released: bool) -> bool {
        if self.is_watched && self.admission.is_idle() {
            self.is_watched = false;
            self.times_idle += 1;
            return true;
        }
        // After its grace, a shutdown minds each release.
        self.is_watched && self.admission.is_stopping && has_released
    }
}
