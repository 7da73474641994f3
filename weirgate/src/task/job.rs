//! One piece of work, shared by its [`Task`], its keeper and its worker.
//!
//! 1. Whoever takes a job out of its keeper's queue ends it: by launching it, or by refusing it.
//! 2. A launched job reports to its keeper exactly once, before its outcome can be seen.
//! 3. The work, and all that it cancelled, is dropped before its outcome can be seen and before a
//!    canceller's hold goes.

use std::cell::Cell;
use std::mem;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context as PollContext, Poll, Waker};

use tokio::task::AbortHandle;

use super::header::{ENDED, QUIET, STOP, UNWATCHED};
use super::running::{Running, Shift};
use super::{Header, Keeper, Setup, Task, backlog};
use crate::context::{Context, Hold, Link, Owner, Signal};
use crate::error::{Panic, TaskError};
use crate::slots::yield_task;
use crate::sync::{Mutex, MutexGuard, per_thread, register, wake};

per_thread! {
    /// The keeper of the queued job whose outcome this thread took last.
    ///
    /// A caller that works through a row of queued tasks would be woken for each. It yields once
    /// instead, so that the workers get ahead and it collects several outcomes in a turn.
    static LAST_COLLECTED: Cell<usize> = Cell::new(0);
}

pub(crate) type JobRef = Arc<dyn AnyJob>;

/// A job, as its keeper and its worker see it.
pub(crate) trait AnyJob: Send + Sync {
    fn header(&self) -> &Header;

    /// Makes `shift` run this job, in the memory that it has if the last job was of this type.
    fn start(self: Arc<Self>, shift: &mut Option<Pin<Box<dyn Shift>>>);

    /// Ends a job that has not started.
    fn refuse(self: Arc<Self>, error: TaskError);

    /// Gets the work dropped, and keeps `hold` until it has been. False if it cannot be dropped.
    fn abort(self: Arc<Self>, hold: Option<Hold>) -> bool;

    /// Ties a timer task to the job's wait in the queue.
    fn watch_wait(&self, timer: AbortHandle);
}

/// A job, as its [`Task`] sees it.
pub(super) trait JobOutput<T>: AnyJob {
    fn poll_outcome(&self, cx: &mut PollContext<'_>) -> Poll<Result<T, TaskError>>;

    /// Gives up the outcome, and lets the work go on.
    fn detach(&self);

    /// Gives up the outcome, and stops the work.
    fn discard(self: Arc<Self>);
}

pub(crate) struct Job<F: Future> {
    pub(super) header: Header,
    state: Mutex<State<F>>,
}

struct State<F: Future> {
    stage: Stage<F>,
    listener: Option<Waker>,
    extras: Option<Box<Extras>>,
}

enum Stage<F: Future> {
    Waiting(F, Context),
    Running(Waker),
    /// Being dropped without a worker.
    Ending,
    Ended(Result<F::Output, TaskError>),
    Gone,
}

/// What few jobs need, boxed so that the others stay small.
#[derive(Default)]
struct Extras {
    timer: Option<AbortHandle>,
    stop_signal: Option<Signal>,
    cancellers: Vec<Hold>,
    /// Counts work that the job cancelled, where it had no worker to wait for that.
    unsettled: Owner,
}

impl<F> Job<F>
where
    F: Future + Send + 'static,
    F::Output: Send + 'static,
{
    /// Makes a job for `keeper` to launch, queue or refuse, and its handle.
    #[inline]
    pub(crate) fn create(
        future: F,
        setup: Setup,
        keeper: Option<Arc<dyn Keeper>>,
    ) -> (JobRef, Task<F::Output>) {
        let extras = setup.stop_signal.map(|signal| Extras {
            stop_signal: Some(signal),
            ..Extras::default()
        });
        let job = Arc::new(Self {
            header: Header::new(setup.home, keeper, setup.link),
            state: Mutex::new(State {
                stage: Stage::Waiting(future, setup.context),
                listener: None,
                extras: extras.map(Box::new),
            }),
        });
        (job.clone(), Task::new(job))
    }

    /// Raises `flags`, and gets the work dropped under a hold. False if it cannot be dropped.
    fn stop(self: Arc<Self>, flags: u8, hold: impl FnOnce() -> Option<Hold>) -> bool {
        let mut state = self.state.lock();
        let worker = match &state.stage {
            Stage::Ended(_) if flags == UNWATCHED => {
                self.unwatch(state);
                return true;
            }
            Stage::Ended(_) | Stage::Gone => return true,
            Stage::Running(worker) => Some(worker.clone()),
            Stage::Waiting(..) | Stage::Ending => None,
        };
        self.header.raise(STOP | flags);
        if worker.is_some()
            && let Some(signal) = state
                .extras
                .as_ref()
                .and_then(|extras| extras.stop_signal.clone())
        {
            drop(state);
            signal.cancel();
            return false;
        }
        if let Some(hold) = hold() {
            state.extras.get_or_insert_default().cancellers.push(hold);
        }
        drop(state);
        match (worker, &self.header.keeper) {
            (Some(worker), _) => worker.wake(),
            (None, Some(keeper)) if keeper.withdraw(&self.header) => {
                self.refuse(TaskError::Aborted)
            }
            // It will not run, but other jobs' parallel work may keep its thread from dropping it.
            (None, _) if self.header.home.is_pool() && self.header.was_seated() => {
                drop(self.take_cancellers());
                return false;
            }
            (None, _) => {}
        }
        true
    }
}

impl<F: Future> Job<F> {
    /// Takes the work out, for `worker` to run or else to be dropped.
    #[inline]
    pub(super) fn take_work(&self, worker: Option<Waker>) -> (F, Context) {
        let mut state = self.state.lock();
        let stage = mem::replace(
            &mut state.stage,
            worker.map_or(Stage::Ending, Stage::Running),
        );
        let timer = state.extras.as_mut().and_then(|extras| extras.timer.take());
        drop(state);
        if let Some(timer) = timer {
            timer.abort();
        }
        match stage {
            Stage::Waiting(future, context) => (future, context),
            _ => unreachable!("a job is launched or refused once"),
        }
    }

    pub(super) fn take_cancellers(&self) -> Vec<Hold> {
        let mut state = self.state.lock();
        (state.extras.as_mut()).map_or_else(Vec::new, |extras| mem::take(&mut extras.cancellers))
    }

    /// Hands the outcome to the task. `owner` may still count work that the job cancelled.
    ///
    /// Gives the worker its waker back.
    #[inline]
    pub(super) fn publish(
        &self,
        outcome: Result<F::Output, TaskError>,
        owner: &mut Owner,
    ) -> Option<Waker> {
        let mut extras = None;
        if !owner.is_untouched() {
            let mut unsettled = Owner::default();
            unsettled.enter(|| owner.bequeath_to_current());
            extras = Some(Box::new(Extras {
                unsettled,
                ..Extras::default()
            }));
        }
        let mut state = self.state.lock();
        let mut unread = None;
        let stage = mem::replace(&mut state.stage, Stage::Gone);
        match self.header.is_unwatched() {
            true => unread = Some(outcome),
            false => state.stage = Stage::Ended(outcome),
        }
        let listener = state.listener.take();
        let is_quiet = listener.is_none() && unread.is_none();
        self.header
            .raise(if is_quiet { ENDED | QUIET } else { ENDED });
        let extras = mem::replace(&mut state.extras, extras);
        drop(state);

        if let Some(outcome) = unread {
            Panic::contain(|| owner.enter(|| discard(outcome)));
        }
        for canceller in extras.iter().flat_map(|extras| &extras.cancellers) {
            owner.bequeath(canceller);
        }
        wake(listener);
        match stage {
            Stage::Running(worker) => Some(worker),
            _ => None,
        }
    }

    /// Gives up the outcome, which may be there already.
    fn unwatch(&self, mut state: MutexGuard<'_, State<F>>) {
        self.header.raise(UNWATCHED);
        if let Some(outcome) = state.take_outcome() {
            let _extras = state.extras.take();
            drop(state);
            discard(outcome);
        }
    }
}

impl<F: Future> State<F> {
    #[inline]
    fn take_outcome(&mut self) -> Option<Result<F::Output, TaskError>> {
        if let Stage::Ended(_) = self.stage
            && let Stage::Ended(outcome) = mem::replace(&mut self.stage, Stage::Gone)
        {
            return Some(outcome);
        }
        None
    }
}

/// Drops an outcome that nobody will read, but not in silence.
pub(super) fn discard<T>(outcome: Result<T, TaskError>) {
    match outcome {
        Err(TaskError::Panicked(panic)) => panic.log(),
        Err(TaskError::Rejected(reason)) => tracing::debug!(%reason, "unwatched task never ran"),
        Ok(_) | Err(TaskError::Aborted) => {}
    }
}

impl<F> AnyJob for Job<F>
where
    F: Future + Send + 'static,
    F::Output: Send + 'static,
{
    fn header(&self) -> &Header {
        &self.header
    }

    fn start(self: Arc<Self>, shift: &mut Option<Pin<Box<dyn Shift>>>) {
        let mut job = Some(self);
        if let Some(shift) = shift {
            shift.as_mut().reload(&mut job);
        }
        if let Some(job) = job {
            *shift = Some(Box::pin(Running::new(job)));
        }
    }

    fn refuse(self: Arc<Self>, error: TaskError) {
        backlog::run(move || {
            let (future, mut context) = self.take_work(None);
            let drop_work = move || Panic::catch(move || context.enter(|| drop(future)));
            let mut owner = Owner::default();
            // With no outcome to hold back, a chain of queued jobs needs no chain of owners.
            let canceller = self
                .header
                .is_unwatched()
                .then(|| self.take_cancellers().pop());
            let dropped = match canceller.flatten() {
                Some(hold) => hold.enter(drop_work),
                None => owner.enter(drop_work),
            };
            self.publish(
                Err(dropped.map_or_else(TaskError::Panicked, |()| error)),
                &mut owner,
            );
        });
    }

    fn abort(self: Arc<Self>, hold: Option<Hold>) -> bool {
        self.stop(0, || hold)
    }

    fn watch_wait(&self, timer: AbortHandle) {
        let mut state = self.state.lock();
        if let Stage::Waiting(..) = state.stage {
            state.extras.get_or_insert_default().timer = Some(timer);
            return;
        }
        drop(state);
        timer.abort();
    }
}

impl<F> JobOutput<F::Output> for Job<F>
where
    F: Future + Send + 'static,
    F::Output: Send + 'static,
{
    fn poll_outcome(&self, cx: &mut PollContext<'_>) -> Poll<Result<F::Output, TaskError>> {
        let follows_another =
            LAST_COLLECTED.with(|last| last.replace(0)) == self.header.keeper_id();
        if follows_another && !self.header.has_ended() {
            yield_task(cx);
            return Poll::Pending;
        }
        let mut state = self.state.lock();
        if let Stage::Ended(_) = state.stage
            && let Some(mut extras) = state.extras.take()
        {
            drop(state);
            let is_settled = extras.unsettled.poll_settled(cx).is_ready();
            state = self.state.lock();
            if !is_settled {
                state.extras = Some(extras);
                return Poll::Pending;
            }
        }
        if let Some(outcome) = state.take_outcome() {
            if self.header.was_queued() {
                LAST_COLLECTED.with(|last| last.set(self.header.keeper_id()));
            }
            return Poll::Ready(outcome);
        }
        let _stale = register(&mut state.listener, cx.waker());
        drop(state);
        Poll::Pending
    }

    fn detach(&self) {
        self.header.link.iter().for_each(Link::cut);
        self.unwatch(self.state.lock());
    }

    fn discard(self: Arc<Self>) {
        self.stop(UNWATCHED, Hold::current);
    }
}
