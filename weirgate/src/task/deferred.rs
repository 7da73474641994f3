//! A value that is computed once and shared.

use std::fmt::{self, Display};
use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::{Arc, OnceLock};
use std::task::{Context as PollContext, Poll, Waker};

use futures_core::future::BoxFuture;
use tokio::task::coop;

use super::blocking::{block_on, forbid_in_async};
use super::executor::Executor;
use super::handle::Task;
use super::job::{Job, Setup, boxed_if_large};
use super::join::try_join;
use super::outcome::Outcome;
use super::queued::QueuedJob;
use crate::budget::poll_step;
use crate::context::Context;
use crate::error::{Rejected, TaskError};
use crate::owner;
use crate::sync::{Mutex, WakeAll};
use crate::watch::probe::{self, Need};

/// A value that is computed once, on its own task, and read any number of times.
///
/// Clones share the work, and dropping the last one cancels it. A reader that gives up does not
/// disturb the others. Await it, or a reference to it, as you would [`get`](Self::get). The work keeps its creator's span and values, but not its deadline.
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
#[doc(alias = "DeferredValue")]
pub struct Deferred<T>(Arc<Shared<T>>);

struct Shared<T> {
    outcome: OnceLock<Outcome<T>>,
    /// `None` once its outcome has been taken.
    task: Mutex<Option<Task<Outcome<T>>>>,
    unstarted: Mutex<Option<QueuedJob>>,
    readers: Arc<WakeAll>,
    /// The runtime that was current when the work was handed in, if any was.
    executor: Option<Executor>,
}

/// A derived value may be all that is left to report its source's panic.
fn source_panic<T>(outcome: &Outcome<T>) -> Option<&dyn Display> {
    match outcome {
        Err(TaskError::Panicked(panic)) => Some(panic),
        _ => None,
    }
}

impl<T: Clone + Send + Sync + 'static> Deferred<T> {
    /// Starts `future` now.
    ///
    /// # Panics
    ///
    /// Outside a Tokio runtime.
    #[track_caller]
    pub fn new<F: Future<Output = T> + Send + 'static>(future: F) -> Self {
        let executor = Some(Executor::current());
        let deferred = boxed_if_large!(future: F, Self::of_value(executor, future));
        deferred.start();
        deferred
    }

    /// Starts `future` at the first [`get`](Self::get).
    ///
    /// It runs on the runtime that is current now or, if none is, on that of the first reader.
    #[track_caller]
    pub fn lazy<F: Future<Output = T> + Send + 'static>(future: F) -> Self {
        boxed_if_large!(future: F, Self::of_value(Executor::try_current(), future))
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
    #[track_caller]
    pub fn map<U>(&self, f: impl FnOnce(T) -> U + Send + 'static) -> Deferred<U>
    where
        U: Clone + Send + Sync + 'static,
    {
        let source = self.clone();
        self.derive(self.is_lazy(), async move { source.get().await.map(f) })
    }

    /// The value of the `Deferred` that `f` makes from this one.
    #[track_caller]
    pub fn flat_map<U>(&self, f: impl FnOnce(T) -> Deferred<U> + Send + 'static) -> Deferred<U>
    where
        U: Clone + Send + Sync + 'static,
    {
        let source = self.clone();
        let work = async move { f(source.get().await?).get().await };
        self.derive(self.is_lazy(), work)
    }

    /// Both values, or the first error in time. It is lazy if either source has yet to start.
    #[track_caller]
    pub fn zip<U>(&self, other: &Deferred<U>) -> Deferred<(T, U)>
    where
        U: Clone + Send + Sync + 'static,
    {
        let (a, b) = (self.clone(), other.clone());
        let work = async move { try_join(a.get(), b.get()).await };
        self.derive(self.is_lazy() || other.is_lazy(), work)
    }

    /// Whether the work has ended, so that [`get`](Self::get) would not wait.
    pub fn is_finished(&self) -> bool {
        self.0.task.lock().as_ref().is_none_or(Task::is_finished)
    }

    /// Cancels the work for all clones, unless it has ended.
    pub fn close(&self) {
        let unstarted = self.0.unstarted.lock().take();
        let node = self.0.task.lock().as_ref().and_then(Task::node);
        match (unstarted, node) {
            (Some(job), _) => job.refuse(Rejected::Closed),
            (None, Some(node)) => owner::cancel(&node),
            (None, None) => {}
        }
    }

    #[track_caller]
    fn of_value(
        executor: Option<Executor>,
        future: impl Future<Output = T> + Send + 'static,
    ) -> Self {
        Self::unstarted(executor, async { Ok(future.await) })
    }

    #[track_caller]
    fn unstarted(
        executor: Option<Executor>,
        work: impl Future<Output = Outcome<T>> + Send + 'static,
    ) -> Self {
        let (job, task) = Job::new(work, Setup::new(Context::background()), source_panic);
        Self(Arc::new(Shared {
            outcome: OnceLock::new(),
            task: Mutex::new(Some(task)),
            unstarted: Mutex::new(Some(job.boxed())),
            readers: Arc::default(),
            executor,
        }))
    }

    #[track_caller]
    fn derive<U: Clone + Send + Sync + 'static>(
        &self,
        is_lazy: bool,
        work: impl Future<Output = Outcome<U>> + Send + 'static,
    ) -> Deferred<U> {
        let executor = Executor::try_current().or_else(|| self.0.executor.clone());
        let is_eager = !is_lazy && executor.is_some();
        let derived = Deferred::unstarted(executor, work);
        if is_eager {
            derived.start();
        }
        derived
    }

    fn is_lazy(&self) -> bool {
        self.0.unstarted.lock().is_some()
    }

    fn start(&self) {
        if self.is_lazy() {
            let executor = self.0.executor.clone().unwrap_or_else(Executor::current);
            let job = self.0.unstarted.lock().take();
            if let Some(job) = job {
                job.spawn_on(&executor);
            }
        }
    }

    async fn wait(&self) -> &Outcome<T> {
        self.start();
        let mut outcome = pin!(self.0.readers.until(|readers| self.collect(readers)));
        poll_fn(|cx| {
            let polled = probe::with_real_waker(cx, |cx| outcome.as_mut().poll(cx));
            if polled.is_pending() {
                probe::note(cx, || {
                    [self
                        .0
                        .task
                        .lock()
                        .as_ref()
                        .map_or(Need::Unknown, Task::need)]
                });
            }
            polled
        })
        .await
    }

    /// Moves the task's outcome to where all can read it. If there is none yet, it wakes `readers`.
    fn collect(&self, readers: &Waker) -> Option<&Outcome<T>> {
        let mut task = self.0.task.lock();
        if let Some(running) = &mut *task
            && let Poll::Ready(outcome) =
                pin!(coop::unconstrained(running)).poll(&mut PollContext::from_waker(readers))
        {
            *task = None;
            _ = self.0.outcome.set(outcome.and_then(|result| result));
        }
        self.0.outcome.get()
    }
}

impl<T: Clone + Send + Sync + 'static> IntoFuture for Deferred<T> {
    type Output = Result<T, TaskError>;
    type IntoFuture = Get<T>;

    fn into_future(self) -> Get<T> {
        let reader = self.clone();
        Get {
            future: Box::pin(async move { reader.get().await }),
            deferred: self,
        }
    }
}

impl<T: Clone + Send + Sync + 'static> IntoFuture for &Deferred<T> {
    type Output = Result<T, TaskError>;
    type IntoFuture = Get<T>;

    fn into_future(self) -> Get<T> {
        self.clone().into_future()
    }
}

/// The future of a [`Deferred`] that is awaited.
#[must_use = "futures do nothing unless awaited"]
pub struct Get<T> {
    future: BoxFuture<'static, Outcome<T>>,
    pub(super) deferred: Deferred<T>,
}

impl<T> Future for Get<T> {
    type Output = Result<T, TaskError>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut PollContext<'_>) -> Poll<Self::Output> {
        self.future.as_mut().poll(cx)
    }
}

opaque_debug!(Get<T>);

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
