//! What a limiter keeps under its lock: the admission, and who its waiters are.
//!
//! 1. A caller that is no longer queued is in `grants` or in `passed_over`, until it has asked why.
//! 2. Nothing here runs user code: wakes, spawns and drops are left as [`Effects`].

use std::collections::BTreeMap;
use std::task::Waker;
use std::time::Duration;

use tokio::sync::oneshot;
use tokio::time::Instant;

use super::admission::{Admission, Grant};
use super::alarm::Alarm;
use super::grants::{GrantCells, Grants, SharedTerms};
use super::job_list::{JobList, Listed};
use super::terms::{Key, Terms};
use super::watch::Watch;
use crate::error::Rejected;
use crate::queue::{Queue, Ticket};
use crate::task::QueuedJob;
use crate::watch::probe::Need;

pub(super) enum Waiter {
    /// Runs in its own task once it is woken.
    Caller(Waker, SharedTerms),
    Job(Submission),
}

/// What became of a caller that has left the queue.
pub(super) enum Verdict {
    Granted(Grant),
    Refused(Rejected),
    /// It was not polled, so its slot went to the next.
    TakenBack,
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
    pub(super) waited: Option<Box<Timing>>,
    /// The job that was given its slots last.
    pub(super) job: Option<QueuedJob>,
}

pub(super) enum Effect {
    Wake(Waker),
    Spawn(QueuedJob),
    Refuse(Submission, Rejected),
    Waited(Box<Timing>),
    Drop(Vec<Listed>),
    StartAlarm(u64),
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
    pub(super) watch: Watch,
    pub(super) alarm: Alarm,
    pub(super) grants: Grants,
    pub(super) passed_over: BTreeMap<Ticket, Verdict>,
    /// The callers that hold a slot and can be asked what they wait for.
    pub(super) nested: Queue<(Need, SharedTerms)>,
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
            grants: Grants::default(),
            passed_over: BTreeMap::new(),
            nested: Queue::new(),
            alarm: Alarm::default(),
            watch,
            times_idle: 0,
        }
    }

    /// Tells each waiter whose wait is over, and forgets jobs that have ended.
    #[inline(always)]
    pub(super) fn serve(
        &mut self,
        cells: &GrantCells,
        effects: &mut Effects,
        before_grant: impl Fn(&Self),
    ) {
        while let Some((ticket, waiter, verdict)) = self.admission.next() {
            match (waiter, verdict) {
                (Waiter::Caller(waker, terms), Ok(grant)) => {
                    before_grant(self);
                    self.grants.insert(cells, ticket, terms, grant);
                    effects.wake(waker);
                }
                (Waiter::Job(submission), Ok(grant)) => self.start(submission, grant, effects),
                (waiter, Err(reason)) => self.refuse(ticket, waiter, reason, effects),
            }
        }
        if self.jobs.is_stale(self.admission.queued()) {
            let ended = self.jobs.sweep(self.admission.queued());
            effects.others.push(Effect::Drop(ended));
        }
    }

    #[inline(always)]
    pub(super) fn set_alarm(&mut self, effects: &mut Effects) {
        if self.admission.has_quotas() || self.alarm.is_running() {
            let has_waiters = self.admission.queued() > 0;
            self.alarm
                .set(self.admission.next_due(), has_waiters, effects);
        }
    }

    /// Callers that have a grant and have not come for it are paused too, so they have to ask.
    pub(super) fn pause(&mut self, cells: &GrantCells, key: Key, time: Duration) {
        self.admission.quotas().pause(key, time);
        self.grants.move_under_lock(cells);
    }

    /// Starts a job that has been given its slots.
    #[inline(always)]
    pub(super) fn start(&mut self, submission: Submission, grant: Grant, effects: &mut Effects) {
        let Submission { mut job, timing } = submission;
        if grant.is_reserved {
            job.mark_reserved();
        }
        self.jobs.running += 1;
        if let Some(timing) = timing {
            effects
                .others
                .extend(effects.waited.replace(timing).map(Effect::Waited));
        }
        if let Some(earlier) = effects.job.replace(job) {
            effects.others.push(Effect::Spawn(earlier));
        }
    }

    #[cold]
    fn refuse(&mut self, ticket: Ticket, waiter: Waiter, reason: Rejected, effects: &mut Effects) {
        match waiter {
            Waiter::Caller(waker, _) => {
                self.passed_over.insert(ticket, Verdict::Refused(reason));
                effects.wake(waker);
            }
            Waiter::Job(submission) => effects.refuse(submission, reason),
        }
    }

    /// Refuses all waiters but the first `kept`.
    pub(super) fn trim_queue(&mut self, kept: usize, reason: Rejected, effects: &mut Effects) {
        for (ticket, waits_for_room) in self.admission.tickets_after(kept) {
            if !(waits_for_room && matches!(reason, Rejected::Full | Rejected::Throttled)) {
                self.refuse_waiter(ticket, reason, effects);
            }
        }
    }

    /// Refuses a waiter, if work with these terms has joined more than `places` to wait for a quota.
    pub(super) fn bound_throttled(&mut self, terms: &Terms, places: usize, effects: &mut Effects) {
        if let Some(ticket) = self.admission.throttled_beyond(terms, places) {
            self.refuse_waiter(ticket, Rejected::Throttled, effects);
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
            .map(|waiter| self.refuse(ticket, waiter, reason, effects))
            .is_some()
    }

    /// For a caller that is no longer queued. It may ask once.
    pub(super) fn verdict(&mut self, cells: &GrantCells, ticket: Ticket) -> Verdict {
        match self.grants.take(cells, ticket) {
            Some((_, grant)) => Verdict::Granted(grant),
            None => self.passed_over.remove(&ticket).expect("it asks once"),
        }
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
