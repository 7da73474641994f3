//! Ends waits on time, with few timers.
//!
//! Most waits end long before their deadline, and setting a timer costs more than the rest of the
//! wait. So the waiters of a long queue share one, and set their own only if it finds them waiting.
//!
//! 1. A waiter relies on the shared timer only if that is on its runtime, is due no later than it is,
//!    and does not wait for a thread that may block before it is set.
//! 2. When the shared timer rings or goes, however it does, all who rely on it are told.
//! 3. Nobody polls a queued job, so its own timer is a task.

use std::sync::Arc;
use std::time::Duration;

use tokio::runtime::{self, Handle};
use tokio::sync::oneshot;
use tokio::time::{Instant, sleep_until, timeout_at};

use super::effects::{Effect, Effects};
use super::gate::Gate;
use super::ledger::{Ledger, Party};
use super::queue::Ticket;
use crate::clock::has_passed;
use crate::context::Bounds;
use crate::error::{Rejected, TaskError};
use crate::sync::this_thread;
use crate::task::{JobRef, expose_last_spawn};

/// The length of queue that repays the shared timer's task.
const LONG_QUEUE: usize = 8;

/// The shared timer is due within this time, so that one far deadline does not make it useless.
const LONGEST_SHARED: Duration = Duration::from_millis(100);

pub(super) struct SharedTimer {
    /// The ticket of the waiter that it was made for.
    name: Ticket,
    runtime: runtime::Id,
    /// The thread that spawned its task, until that has run.
    unset_on: Option<usize>,
    at: Instant,
    /// Nobody before this ticket relies on it.
    first: Ticket,
    /// The deadline of the last waiter that came to rely on it.
    newest: Instant,
    /// Dropping it ends the timer's task.
    _keep: oneshot::Sender<()>,
}

impl SharedTimer {
    #[cold]
    fn start(name: Ticket, due: Instant, runtime: Handle, effects: &mut Effects) -> Box<Self> {
        let (at, (_keep, unwanted)) = (next_bell(due), oneshot::channel());
        let timer = Box::new(Self {
            name,
            runtime: runtime.id(),
            unset_on: Some(this_thread()),
            at,
            first: name,
            newest: due,
            _keep,
        });
        effects.later(move |gate| {
            let gate = gate.clone();
            runtime.spawn(Bell { gate, name }.run(at, unwanted));
            expose_last_spawn(&runtime);
        });
        timer
    }

    /// Whether a waiter can rely on this timer.
    fn take_on(&mut self, due: Instant, runtime: &Handle, is_job: bool) -> bool {
        // A job's own timer would be a task behind this one's, on the same thread.
        let is_set = match self.unset_on {
            Some(thread) => is_job && thread == this_thread(),
            None => true,
        };
        let can_rely = is_set && self.at <= due && self.runtime == runtime.id();
        if can_rely {
            self.newest = due;
        }
        can_rely
    }
}

fn next_bell(deadline: Instant) -> Instant {
    deadline.min(Instant::now() + LONGEST_SHARED)
}

impl Ledger {
    /// Has the wait of the newest waiter end by the deadline of `bounds`.
    ///
    /// A caller gives its runtime, unless it is a plain thread, and sets a timer of its own if this
    /// gives false.
    #[inline(never)]
    pub(super) fn time_wait(
        &mut self,
        ticket: Ticket,
        bounds: &Bounds,
        runtime: Option<&Handle>,
        effects: &mut Effects,
    ) -> bool {
        let is_long = self.queue.len() > LONG_QUEUE;
        let (Some(due), Some(waiter)) = (bounds.deadline(), self.queue.last_mut()) else {
            return false;
        };
        let job = match &waiter.party {
            Party::Job(job) => Some(job),
            Party::Caller(_) => None,
        };
        if let Some(runtime) = job.map_or(runtime, |job| job.header().home.runtime()) {
            if self.timer.is_none() && is_long {
                self.timer = Some(SharedTimer::start(ticket, due, runtime.clone(), effects));
            }
            let timer = self.timer.as_mut();
            waiter.shares_timer = timer.is_some_and(|it| it.take_on(due, runtime, job.is_some()));
        }
        if let Some(job) = job.filter(|_| !waiter.shares_timer) {
            time_job(job.clone(), ticket, bounds.clone(), effects);
        }
        waiter.deadline = Some(bounds.clone());
        waiter.shares_timer
    }

    /// Has those who rely on the shared timer set their own. Gives the time that it is set for next,
    /// unless it is given up: because it `must_stop`, or no waiter has been coming.
    #[cold]
    pub(super) fn ring_timer(&mut self, must_stop: bool, effects: &mut Effects) -> Option<Instant> {
        let mut timer = self.timer.take()?;
        for (ticket, waiter) in self.queue.waiters_from(timer.first) {
            match (&waiter.party, &waiter.deadline) {
                (Party::Caller(waker), _) if waiter.shares_timer => effects.wake(waker.clone()),
                (Party::Job(job), Some(bounds)) if waiter.shares_timer => {
                    time_job(job.clone(), ticket, bounds.clone(), effects);
                }
                _ => {}
            }
        }
        let next_ticket = self.queue.next_ticket();
        if must_stop || timer.first == next_ticket || has_passed(Some(timer.newest)) {
            effects.push(Effect::Drop(timer));
            return None;
        }
        (timer.first, timer.at) = (next_ticket, next_bell(timer.newest));
        Some(self.timer.insert(timer).at)
    }
}

/// The shared timer's task. It also rings when it is dropped with its runtime.
struct Bell {
    gate: Arc<Gate>,
    name: Ticket,
}

impl Bell {
    async fn run(self, first: Instant, mut unwanted: oneshot::Receiver<()>) {
        self.gate.peek(|ledger| {
            if let Some(timer) = ledger.timer.as_mut().filter(|it| it.name == self.name) {
                timer.unset_on = None;
            }
        });
        let mut next = Some(first);
        while let Some(at) = next
            && timeout_at(at, &mut unwanted).await.is_err()
        {
            next = self.ring(false);
        }
    }

    fn ring(&self, must_stop: bool) -> Option<Instant> {
        self.gate.edit(|ledger, effects| {
            ledger.timer.as_ref().filter(|it| it.name == self.name)?;
            ledger.ring_timer(must_stop, effects)
        })
    }
}

impl Drop for Bell {
    fn drop(&mut self) {
        self.ring(true);
    }
}

/// Gives a queued job a timer of its own.
fn time_job(job: JobRef, ticket: Ticket, bounds: Bounds, effects: &mut Effects) {
    effects.later(move |gate| {
        if let Some(runtime) = job.header().home.runtime() {
            let gate = gate.clone();
            let wait = TimedWait {
                gate,
                ticket,
                bounds,
            };
            job.watch_wait(runtime.spawn(wait.run()).abort_handle());
        }
    });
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
            sleep_until(deadline).await;
        }
        std::future::pending().await
    }
}

impl Drop for TimedWait {
    fn drop(&mut self) {
        let is_late = has_passed(self.bounds.deadline());
        self.gate.edit(|ledger, effects| {
            let Some(party) = ledger.dequeue(self.ticket) else {
                return;
            };
            if is_late {
                ledger.turn_away(self.ticket, party, Rejected::TimedOut, effects);
            } else if let Party::Job(job) = party {
                ledger.totals.withdrawn += 1;
                effects.push(Effect::Refuse(job, TaskError::Aborted));
            }
        });
    }
}
