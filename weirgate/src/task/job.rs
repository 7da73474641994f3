//! One piece of work, shared by its [`Task`], its keeper and its worker.
//!
//! 1. Whoever takes a job out of its keeper's queue ends it: by launching it, or by refusing it.
//! 2. A launched job reports to its keeper exactly once, before its outcome can be seen.
//! 3. The work, and all that it cancelled, is dropped before its outcome can be seen and before a
//!    canceller's hold goes.

use std::future::Pending;
use std::mem;
use std::pin::Pin;
use std::sync::Arc;
use std::task::Waker;

use tokio::task::AbortHandle;

use super::header::{STOP, UNWATCHED};
use super::running::{Running, Shift};
use super::{Header, Keeper, Setup, Task, backlog};
use crate::context::{Context, Hold, Owner, Signal};
use crate::error::{Panic, TaskError};
use crate::sync::Mutex;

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

pub(crate) struct Job<F: Future> {
    pub(super) header: Header,
    pub(super) state: Mutex<State<F>>,
}

pub(super) struct State<F: Future> {
    pub(super) stage: Stage<F>,
    pub(super) listener: Option<Waker>,
    pub(super) extras: Option<Box<Extras>>,
}

pub(super) enum Stage<F: Future> {
    Waiting(F, Context),
    Running(Waker),
    /// Being dropped without a worker.
    Ending,
    Ended(Result<F::Output, TaskError>),
    Gone,
}

/// What few jobs need, boxed so that the others stay small.
#[derive(Default)]
pub(super) struct Extras {
    pub(super) timer: Option<AbortHandle>,
    pub(super) stop_signal: Option<Signal>,
    pub(super) cancellers: Vec<Hold>,
    /// Counts work that the job cancelled, where it had no worker to wait for that.
    pub(super) unsettled: Owner,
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
    pub(super) fn stop(self: Arc<Self>, flags: u8, hold: impl FnOnce() -> Option<Hold>) -> bool {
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
        let extras = state.extras.as_ref().filter(|_| worker.is_some());
        if let Some(signal) = extras.and_then(|extras| extras.stop_signal.clone()) {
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

impl<T: Send + 'static> Job<Pending<T>> {
    /// A task whose work is gone, and whose outcome waits for what `owner` counts.
    #[cold]
    pub(super) fn failed(error: TaskError, setup: Setup, owner: &mut Owner) -> Task<T> {
        let job = Arc::new(Self {
            header: Header::new(setup.home, None, None),
            state: Mutex::new(State {
                stage: Stage::Ending,
                listener: None,
                extras: None,
            }),
        });
        job.publish(Err(error), owner);
        Task::new(job)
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
        match &mut state.extras {
            Some(extras) => mem::take(&mut extras.cancellers),
            None => Vec::new(),
        }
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
            let is_unwatched = self.header.is_unwatched();
            let canceller = is_unwatched.then(|| self.take_cancellers().pop());
            let dropped = match canceller.flatten() {
                Some(hold) => hold.enter(drop_work),
                None => owner.enter(drop_work),
            };
            let error = dropped.map_or_else(TaskError::Panicked, |()| error);
            self.publish(Err(error), &mut owner);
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
