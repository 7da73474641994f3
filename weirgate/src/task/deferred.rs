//! A value that is computed once and shared.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::{Arc, OnceLock};
use std::task::{Context as PollContext, Poll, Wake, Waker};
use std::{fmt, mem};

use tokio::sync::Notify;
use tokio::task::coop;

use super::combine::try_join;
use super::outcome::discard;
use super::{Home, Job, JobRef, Setup, Task, backlog, block_on, forbid_in_async, launch};
use crate::budget::poll_step;
use crate::context::{Context, Hold};
use crate::error::{Rejected, TaskError};
use crate::sync::Mutex;

/// A value that is computed once, on its own task, and read any number of times.
///
/// Clones share the work, and dropping the last one cancels it. A reader that gives up does not
/// disturb the others. The work keeps its creator's span and values, but not its deadline.
///
/// ```
/// use weirgate::Deferred;
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() {
/// let config = Deferred::new(async { String::from("port=80") });
/// let length = config.map(|text| text.len());
/// assert_eq!(length.get().await, Ok(7));
/// assert_eq!(config.get().await.as_deref(), Ok("port=80"));
/// # }
/// ```
#[must_use = "dropping the last clone of a `Deferred` cancels its work"]
pub struct Deferred<T>(Arc<Shared<T>>);

type Outcome<T> = Result<T, TaskError>;

struct Shared<T> {
    outcome: OnceLock<Outcome<T>>,
    state: Mutex<State<T>>,
    readers: Arc<Readers>,
    /// The runtime that was current when the work was handed in, if any was.
    home: Option<Home>,
}

enum State<T> {
    Lazy(Box<dyn Unstarted<T>>),
    Running(Task<Unread<T>>),
    Over,
}

trait Unstarted<T>: Send {
    /// Makes the job. It is launched outside the lock.
    fn prepare(self: Box<Self>, home: Home) -> (JobRef, Task<Unread<T>>);

    fn discard(self: Box<Self>);
}

impl<T: Send + 'static, F> Unstarted<T> for (F, Context)
where
    F: Future<Output = Unread<T>> + Send + 'static,
{
    fn prepare(self: Box<Self>, home: Home) -> (JobRef, Task<Unread<T>>) {
        Job::create(self.0, Setup::new(home, self.1), None)
    }

    fn discard(self: Box<Self>) {
        let (work, mut context) = *self;
        // The work holds its source, which may be the end of a long chain.
        backlog::run(move || context.enter(|| drop(work)));
    }
}

impl<T> Drop for Shared<T> {
    fn drop(&mut self) {
        if let State::Lazy(work) = mem::replace(self.state.get_mut(), State::Over) {
            work.discard();
        }
    }
}

/// What the work gave. It may be a source's panic, which only this value is left to report.
struct Unread<T>(Option<Outcome<T>>);

impl<T> Unread<T> {
    fn read(mut self) -> Outcome<T> {
        self.0.take().expect("taken only here")
    }
}

impl<T> Drop for Unread<T> {
    fn drop(&mut self) {
        if let Some(outcome) = self.0.take() {
            discard(outcome);
        }
    }
}

/// Wakes every reader, so that none depends on another being polled.
#[derive(Default)]
struct Readers(Notify);

impl Wake for Readers {
    fn wake(self: Arc<Self>) {
        self.0.notify_waiters();
    }
}

impl<T: Clone + Send + Sync + 'static> Deferred<T> {
    /// Starts `future` now.
    ///
    /// # Panics
    ///
    /// Outside a Tokio runtime.
    #[track_caller]
    pub fn new(future: impl Future<Output = T> + Send + 'static) -> Self {
        let deferred = Self::unstarted(Some(Home::current()), async { Ok(future.await) });
        deferred.start();
        deferred
    }

    /// Starts `future` at the first [`get`](Self::get).
    ///
    /// It runs on the runtime that is current now or, if none is, on that of the first reader.
    pub fn lazy(future: impl Future<Output = T> + Send + 'static) -> Self {
        Self::unstarted(Home::try_current(), async { Ok(future.await) })
    }

    /// Waits for the value, and gives a clone of it.
    ///
    /// # Errors
    ///
    /// [`TaskError::Panicked`] if the work panicked. After a [`close`](Self::close),
    /// [`TaskError::Aborted`], or [`Rejected::Closed`] if the work had not started.
    ///
    /// # Panics
    ///
    /// If lazy work was made outside a Tokio runtime, and this is outside one too.
    ///
    /// # Cancel safety
    ///
    /// Dropping the call leaves the work running.
    pub async fn get(&self) -> Result<T, TaskError> {
        poll_fn(poll_step).await;
        match self.0.outcome.get() {
            Some(outcome) => outcome.clone(),
            None => self.wait().await.clone(),
        }
    }

    /// As [`get`](Self::get), for a plain thread.
    ///
    /// # Errors
    ///
    /// As for `get`.
    ///
    /// # Panics
    ///
    /// In async code, where blocking would stall other tasks, and if the work has no runtime.
    #[track_caller]
    pub fn blocking_get(&self) -> Result<T, TaskError> {
        forbid_in_async();
        block_on(self.get())
    }

    /// The value of `f` applied to this one. An error passes through.
    ///
    /// Like every derived value, it keeps its source alive, and is lazy if its source has yet
    /// to start.
    pub fn map<U>(&self, f: impl FnOnce(T) -> U + Send + 'static) -> Deferred<U>
    where
        U: Clone + Send + Sync + 'static,
    {
        let source = self.clone();
        self.derive(self.is_lazy(), async move { source.get().await.map(f) })
    }

    /// The value of the `Deferred` that `f` makes from this one.
    pub fn flat_map<U>(&self, f: impl FnOnce(T) -> Deferred<U> + Send + 'static) -> Deferred<U>
    where
        U: Clone + Send + Sync + 'static,
    {
        let source = self.clone();
        let work = async move { f(source.get().await?).get().await };
        self.derive(self.is_lazy(), work)
    }

    /// Both values, or the first error in time. It is lazy if either source has yet to start.
    pub fn zip<U>(&self, other: &Deferred<U>) -> Deferred<(T, U)>
    where
        U: Clone + Send + Sync + 'static,
    {
        let (a, b) = (self.clone(), other.clone());
        let work = async move { try_join(a.get(), b.get()).await };
        self.derive(self.is_lazy() || other.is_lazy(), work)
    }

    /// Cancels the work for all clones, unless it has ended.
    pub fn close(&self) {
        let mut state = self.0.state.lock();
        if let State::Running(task) = &*state {
            let job = task.job();
            drop(state);
            if let Some(job) = job {
                job.abort(Hold::current());
            }
            return;
        }
        let unstarted = mem::replace(&mut *state, State::Over);
        drop(state);
        if let State::Lazy(work) = unstarted {
            self.settle(Err(Rejected::Closed.into()));
            work.discard();
        }
    }

    fn unstarted(
        home: Option<Home>,
        work: impl Future<Output = Outcome<T>> + Send + 'static,
    ) -> Self {
        let work = async { Unread(Some(work.await)) };
        Self(Arc::new(Shared {
            outcome: OnceLock::new(),
            state: Mutex::new(State::Lazy(Box::new((work, Context::background())))),
            readers: Arc::default(),
            home,
        }))
    }

    fn derive<U: Clone + Send + Sync + 'static>(
        &self,
        is_lazy: bool,
        work: impl Future<Output = Outcome<U>> + Send + 'static,
    ) -> Deferred<U> {
        let home = Home::try_current().or_else(|| self.0.home.clone());
        let is_eager = !is_lazy && home.is_some();
        let derived = Deferred::unstarted(home, work);
        if is_eager {
            derived.start();
        }
        derived
    }

    fn is_lazy(&self) -> bool {
        matches!(*self.0.state.lock(), State::Lazy(_))
    }

    fn start(&self) {
        if !self.is_lazy() {
            return;
        }
        let home = self.0.home.clone().unwrap_or_else(Home::current);
        let mut state = self.0.state.lock();
        match mem::replace(&mut *state, State::Over) {
            State::Lazy(work) => {
                let (job, task) = work.prepare(home);
                *state = State::Running(task);
                drop(state);
                launch(job);
            }
            started => *state = started,
        }
    }

    async fn wait(&self) -> &Outcome<T> {
        self.start();
        loop {
            let changed = self.0.readers.0.notified();
            if let Some(outcome) = self.0.outcome.get() {
                return outcome;
            }
            if !self.collect() {
                changed.await;
            }
        }
    }

    /// Moves the task's outcome to where all can read it. False if the readers will be woken.
    fn collect(&self) -> bool {
        let readers = Waker::from(self.0.readers.clone());
        let mut state = self.0.state.lock();
        let State::Running(task) = &mut *state else {
            return false;
        };
        let polled = pin!(coop::unconstrained(task)).poll(&mut PollContext::from_waker(&readers));
        let Poll::Ready(outcome) = polled else {
            return false;
        };
        *state = State::Over;
        drop(state);
        self.settle(outcome.and_then(Unread::read));
        true
    }

    fn settle(&self, outcome: Outcome<T>) {
        _ = self.0.outcome.set(outcome);
        self.0.readers.0.notify_waiters();
    }
}

impl<T> Clone for Deferred<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T: fmt::Debug> fmt::Debug for Deferred<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Deferred").field(&self.0.outcome).finish()
    }
}
