//! What a limiter keeps under its lock: the admission, and who its waiters are.
//!
//! 1. A caller is in the queue exactly while its stage in `callers` says so.
//! 2. Nothing here runs user code: wakes, spawns and drops are left as [`Effects`].

use std::task::Waker;

use tokio::sync::oneshot;
use tokio::time::Instant;

use super::admission::Admission;
use super::callers::{CallerKey, Callers, Stage};
use super::job_list::JobList;
use super::watch::Watch;
use crate::error::Rejected;
use crate::owner::NodeRef;
use crate::queue::Ticket;
use crate::task::QueuedJob;

pub(super) enum Waiter {
    /// Runs in its own task once it is woken. With its key in `callers`.
    Caller(Waker, CallerKey),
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
    pub(super) has_idlers: bool,
    pub(super) callers: Callers,
    pub(super) watch: Watch,
    /// Counts the times that the limiter became idle while someone waited for that.
    pub(super) times_idle: u64,
    /// For a shutdown to stop.
    pub(super) jobs: JobList,
}

impl State {
    pub(super) fn new(admission: Admission<Waiter>, watch: Watch) -> Self {
        Self {
            fast_slots: None,
            has_idlers: false,
            admission,
            jobs: JobList::default(),
            callers: Callers::new(),
            watch,
            times_idle: 0,
        }
    }

    /// Tells each waiter whose wait is over, and forgets jobs that have ended.
    #[inline(always)]
    pub(super) fn serve(&mut self, effects: &mut Effects) {
        while let Some((_, waiter, verdict)) = self.admission.next() {
            match (waiter, verdict) {
                (Waiter::Caller(waker, key), Ok(())) => {
                    self.callers.set_stage(key, Stage::Granted(None));
                    effects.wake(waker);
                }
                (Waiter::Job(submission), Ok(())) => self.start(submission, effects),
                (waiter, Err(reason)) => self.refuse(waiter, reason, effects),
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
    fn refuse(&mut self, waiter: Waiter, reason: Rejected, effects: &mut Effects) {
        match waiter {
            Waiter::Caller(waker, key) => {
                self.callers.set_stage(key, Stage::Refused(reason));
                effects.wake(waker);
            }
            Waiter::Job(submission) => effects.refuse(submission, reason),
        }
    }

    /// Refuses all waiters but the first `kept`.
    pub(super) fn trim_queue(&mut self, kept: usize, reason: Rejected, effects: &mut Effects) {
        for ticket in self.admission.tickets_after(kept) {
            self.refuse_waiter(ticket, reason, effects);
        }
    }

    /// False if it has left the queue already.
    pub(super) fn refuse_waiter(
        &mut self,
        ticket: Ticket,
        reason: Rejected,
        effects: &mut Effects,
    ) -> bool {
        let waiter = self.admission.remove(ticket, Some(reason));
        waiter
            .map(|waiter| self.refuse(waiter, reason, effects))
            .is_some()
    }

    /// Puts a caller whose slot was taken back first in line.
    pub(super) fn requeue(&mut self, key: CallerKey, waker: &Waker, due: Option<Instant>) {
        if self.admission.is_closed {
            self.admission.unstarted.count_refusal(Rejected::Cancelled);
            return self
                .callers
                .set_stage(key, Stage::Refused(Rejected::Cancelled));
        }
        self.callers.set_stage(key, Stage::Queued);
        let (caller, waiter) = (&self.callers.list[key], Waiter::Caller(waker.clone(), key));
        self.admission
            .requeue(caller.ticket, waiter, caller.terms(), due);
    }

    /// Whether there is news for those who wait for the limiter to drain.
    #[inline]
    pub(super) fn has_news(&mut self, has_released: bool) -> bool {
        if self.has_idlers && self.admission.is_idle() {
            self.has_idlers = false;
            self.times_idle += 1;
            return true;
        }
        // After its grace, a shutdown minds each release.
        self.has_idlers && self.admission.is_stopping && has_released
    }
}
