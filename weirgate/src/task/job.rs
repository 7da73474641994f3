//! One piece of work, shared by its [`Task`], its keeper and its worker.
//!
//! 1. Whoever takes a job out of its keeper's queue ends it: by launching it, or by refusing it.
//! 2. A launched job reports to its keeper exactly once, before its outcome can be seen.
//! 3. The work is dropped before its outcome can be seen, and before a canceller's hold goes.

use std::mem;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context as PollContext, Poll, Waker};

use tokio::task::AbortHandle;

use super::running::Running;
use super::{Home, Task};
use crate::context::{Bounds, Context, Hold, Link, Owner};
use crate::error::{Panic, TaskError};
use crate::sync::{AtomicU8, AtomicUsize, Mutex, Ordering, register, wake};

/// The work is to be dropped.
const STOP: u8 = 1;
/// Nobody will read the outcome.
const UNWATCHED: u8 = 2;

/// How work that had a slot gave it up.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Ending {
    Completed,
    Failed,
    Panicked,
    Aborted,
}

/// What admits jobs and keeps count of them.
pub(crate) trait Keeper: Send + Sync {
    /// Takes the job out of the queue. False if it is no longer there.
    fn withdraw(&self, job: &Header) -> bool;

    /// Frees the job's slot, and may hand back a job for the same worker to run next.
    fn finished(&self, job: &Header, ending: Ending) -> Option<JobRef>;
}

pub(crate) type JobRef = Arc<dyn AnyJob>;

/// A launched job. It resolves to the job that takes over its slot.
pub(super) type Shift = Pin<Box<dyn Future<Output = Option<JobRef>> + Send>>;

/// A job, as its keeper and its worker see it.
pub(crate) trait AnyJob: Send + Sync {
    fn header(&self) -> &Header;

    fn start(self: Arc<Self>) -> Shift;

    /// Ends a job that has not started.
    fn refuse(&self, error: TaskError);

    /// Asks the worker to drop the work.
    fn abort(&self);

    /// Ties a timer task to the job's wait in the queue.
    fn watch_wait(&self, timer: AbortHandle);
}

/// A job, as its [`Task`] sees it.
pub(super) trait JobOutput<T>: AnyJob {
    fn poll_outcome(&self, cx: &mut PollContext<'_>) -> Poll<Result<T, TaskError>>;

    fn is_finished(&self) -> bool;

    /// Stops the work and keeps the outcome.
    fn cancel(&self);

    /// Gives up the outcome, and stops the work unless it is detached.
    fn let_go(&self, detach: bool);
}

/// The part of a job that does not depend on its type.
pub(crate) struct Header {
    pub(crate) home: Home,
    pub(super) keeper: Arc<dyn Keeper>,
    /// Where the keeper has filed the job. Read and written under the keeper's lock.
    key: AtomicUsize,
    flags: AtomicU8,
    link: Option<Link>,
}

impl Header {
    pub(crate) fn key(&self) -> usize {
        self.key.load(Ordering::Relaxed)
    }

    pub(crate) fn set_key(&self, key: usize) {
        self.key.store(key, Ordering::Relaxed);
    }

    /// The bounds that the job inherited.
    pub(crate) fn bounds(&self) -> Bounds {
        Bounds::behind(self.link.clone())
    }

    #[inline]
    pub(super) fn is_stopped(&self) -> bool {
        self.flags.load(Ordering::Acquire) & STOP != 0
    }

    #[inline]
    pub(super) fn is_unwatched(&self) -> bool {
        self.flags.load(Ordering::Acquire) & UNWATCHED != 0
    }

    /// Callers hold the job's lock, so this needs no atomic update.
    fn raise(&self, flags: u8) {
        let raised = self.flags.load(Ordering::Relaxed) | flags;
        self.flags.store(raised, Ordering::Release);
    }
}

pub(crate) struct Job<F: Future> {
    pub(super) header: Header,
    state: Mutex<State<F>>,
}

struct State<F: Future> {
    stage: Stage<F>,
    listener: Option<Waker>,
    canceller: Option<Hold>,
}

enum Stage<F: Future> {
    Waiting(F, Context, Option<AbortHandle>),
    Running(Waker),
    Ended(Result<F::Output, TaskError>),
    Gone,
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
        mut context: Context,
        home: Home,
        keeper: Arc<dyn Keeper>,
    ) -> (JobRef, Task<F::Output>) {
        let job = Arc::new(Self {
            header: Header {
                home,
                keeper,
                key: AtomicUsize::new(usize::MAX),
                flags: AtomicU8::new(0),
                link: context.link(),
            },
            state: Mutex::new(State {
                stage: Stage::Waiting(future, context, None),
                listener: None,
                canceller: None,
            }),
        });
        (job.clone(), Task::new(job))
    }

    /// Raises `flags` and gets the work stopped. Returns an outcome that nobody will read.
    fn stop(&self, flags: u8, hold: impl FnOnce() -> Option<Hold>) -> Option<Stage<F>> {
        let mut state = self.state.lock();
        self.header.raise(STOP | flags);
        let worker = match &state.stage {
            Stage::Ended(_) if flags & UNWATCHED != 0 => {
                return Some(mem::replace(&mut state.stage, Stage::Gone));
            }
            Stage::Ended(_) => return None,
            Stage::Running(worker) => Some(worker.clone()),
            Stage::Waiting(..) | Stage::Gone => None,
        };
        if state.canceller.is_none() {
            state.canceller = hold();
        }
        drop(state);
        match worker {
            Some(worker) => worker.wake(),
            None if self.header.keeper.withdraw(&self.header) => self.refuse(TaskError::Aborted),
            None => {}
        }
        None
    }
}

impl<F: Future> Job<F> {
    /// Takes the work out, for `worker` to run or else to be dropped.
    pub(super) fn take_work(&self, worker: Option<Waker>) -> (F, Context) {
        let next = worker.map_or(Stage::Gone, Stage::Running);
        let stage = mem::replace(&mut self.state.lock().stage, next);
        let Stage::Waiting(future, context, timer) = stage else {
            unreachable!("a job is launched or refused once");
        };
        if let Some(timer) = timer {
            timer.abort();
        }
        (future, context)
    }

    pub(super) fn take_canceller(&self) -> Option<Hold> {
        self.state.lock().canceller.take()
    }

    /// Hands the outcome to the task. `owner` may still count work that the job cancelled.
    pub(super) fn publish(&self, outcome: Result<F::Output, TaskError>, owner: &mut Owner) {
        let mut state = self.state.lock();
        let (stage, unread) = match self.header.is_unwatched() {
            true => (Stage::Gone, Some(outcome)),
            false => (Stage::Ended(outcome), None),
        };
        let _worker = mem::replace(&mut state.stage, stage);
        let listener = state.listener.take();
        let canceller = state.canceller.take();
        drop(state);

        if let Some(outcome) = unread {
            Panic::contain(|| owner.enter(|| discard(outcome)));
        }
        if let Some(canceller) = canceller {
            owner.bequeath(&canceller);
        }
        wake(listener);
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

    fn start(self: Arc<Self>) -> Shift {
        Box::pin(Running::new(self))
    }

    fn refuse(&self, error: TaskError) {
        let (future, mut context) = self.take_work(None);
        let mut owner = Owner::default();
        let dropped = Panic::catch(|| owner.enter(move || context.enter(|| drop(future))));
        let error = dropped.map_or_else(TaskError::Panicked, |()| error);
        self.publish(Err(error), &mut owner);
    }

    fn abort(&self) {
        self.stop(0, || None);
    }

    fn watch_wait(&self, timer: AbortHandle) {
        if let Stage::Waiting(.., slot) = &mut self.state.lock().stage {
            *slot = Some(timer);
            return;
        }
        timer.abort();
    }
}

impl<F> JobOutput<F::Output> for Job<F>
where
    F: Future + Send + 'static,
    F::Output: Send + 'static,
{
    fn poll_outcome(&self, cx: &mut PollContext<'_>) -> Poll<Result<F::Output, TaskError>> {
        let mut state = self.state.lock();
        if let Stage::Ended(_) = state.stage
            && let Stage::Ended(outcome) = mem::replace(&mut state.stage, Stage::Gone)
        {
            return Poll::Ready(outcome);
        }
        let _stale = register(&mut state.listener, cx.waker());
        drop(state);
        Poll::Pending
    }

    fn is_finished(&self) -> bool {
        matches!(self.state.lock().stage, Stage::Ended(_))
    }

    fn cancel(&self) {
        self.abort();
    }

    fn let_go(&self, detach: bool) {
        let unread = if detach {
            self.header.link.iter().for_each(Link::cut);
            let mut state = self.state.lock();
            self.header.raise(UNWATCHED);
            matches!(state.stage, Stage::Ended(_))
                .then(|| mem::replace(&mut state.stage, Stage::Gone))
        } else {
            self.stop(UNWATCHED, Hold::current)
        };
        if let Some(Stage::Ended(outcome)) = unread {
            discard(outcome);
        }
    }
}
