//! The long-lived owner of a component's background work.

use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

use tokio::runtime::{Builder, Handle};
use tokio_util::sync::CancellationToken;

use crate::context::{Context, Signal};
use crate::error::nonzero;
use crate::limit::{Limiter, Stats};
use crate::task::{Drained, Home, OwnedRuntime, Setup, Task};

/// Owns background tasks, so that they end with their component and are waited for at shutdown.
///
/// One child's failure does not touch the others, and a finished child is freed at once. Clones
/// share one group, and dropping the last aborts all that still run, so a child should not keep a
/// clone for longer than it needs. A group does not bound its children: put work that arrives from
/// outside through a [`Limiter`].
///
/// ```
/// use std::time::Duration;
/// use weirgate::{TaskGroup, context};
///
/// # async fn refresh_cache() {}
/// # #[tokio::main(flavor = "current_thread")] async fn main() {
/// let group = TaskGroup::new();
/// let refresher = group.spawn(async {
///     let mut every = tokio::time::interval(Duration::from_secs(60));
///     loop {
///         tokio::select! {
///             _ = every.tick() => refresh_cache().await,
///             () = context::cancelled() => return,
///         }
///     }
/// });
/// refresher.detach();
///
/// assert_eq!(group.shutdown(Duration::from_secs(5)).await.finished, 1);
/// # }
/// ```
#[derive(Clone)]
pub struct TaskGroup(Arc<Group>);

struct Group {
    children: Limiter,
    signal: Signal,
    /// `None` runs each child where it was spawned.
    home: Option<Home>,
    threads: Option<OwnedRuntime>,
}

impl TaskGroup {
    /// A group whose children run on the runtime that is current when they are spawned.
    pub fn new() -> Self {
        Self::with(None, None)
    }

    /// A group whose children run on `runtime`.
    pub fn on(runtime: Handle) -> Self {
        Self::with(Some(runtime), None)
    }

    /// A group with a runtime of its own, whose `threads` threads are called `name`.
    ///
    /// The runtime stops with the group, even if that is dropped in async code.
    ///
    /// # Errors
    ///
    /// If the runtime cannot be started.
    ///
    /// # Panics
    ///
    /// If `threads` is 0.
    #[track_caller]
    pub fn with_threads(name: impl Into<String>, threads: usize) -> io::Result<Self> {
        let name = name.into();
        if name.contains('\0') {
            let cause = "a thread's name cannot hold a NUL character";
            return Err(io::Error::new(io::ErrorKind::InvalidInput, cause));
        }
        let runtime = Builder::new_multi_thread()
            .worker_threads(nonzero("threads", threads))
            .thread_name(name)
            .enable_all()
            .build()?;
        let threads = OwnedRuntime::new(runtime);
        Ok(Self::with(Some(threads.handle.clone()), Some(threads)))
    }

    fn with(runtime: Option<Handle>, threads: Option<OwnedRuntime>) -> Self {
        let children = Limiter::new(usize::MAX, 0);
        Self(Arc::new(Group {
            signal: children.signal().clone(),
            children,
            home: runtime.map(Home::Runtime),
            threads,
        }))
    }

    /// Starts `future` with the caller's span and values, but not its deadline or cancel signal.
    ///
    /// [`detach`](Task::detach) the task to leave it to the group. After a close, the task has
    /// already failed with [`Rejected::Closed`](crate::Rejected::Closed).
    ///
    /// # Panics
    ///
    /// Outside a Tokio runtime, if the group has none of its own.
    #[track_caller]
    pub fn spawn<F>(&self, future: F) -> Task<F::Output>
    where
        F: Future + Send + 'static,
        F::Output: Send + 'static,
    {
        let home = match &self.0.home {
            Some(home) => home.clone(),
            None => Home::current(),
        };
        let setup = Setup::new(home, Context::background());
        self.0.children.submit_as(future, setup)
    }

    /// The running children, as `active`, and how the others ended.
    pub fn stats(&self) -> Stats {
        self.0.children.stats()
    }

    /// Refuses new children, and leaves the running ones alone.
    pub fn close(&self) {
        self.0.children.close();
    }

    /// Closes the group, fires [`context::cancelled`](crate::context::cancelled) in its children,
    /// and aborts those that are still running after `grace`. Then it stops the group's threads.
    ///
    /// It waits up to 100 ms past the grace for aborted children to be dropped.
    pub async fn shutdown(&self, grace: Duration) -> Drained {
        self.shutdown_or(grace, None).await
    }

    /// As `shutdown`, but the grace also ends when `cut` fires.
    pub(crate) async fn shutdown_or(
        &self,
        grace: Duration,
        cut: Option<&CancellationToken>,
    ) -> Drained {
        // Begun before the signal, so that children that end at once are counted.
        let draining = self.0.children.begin_shutdown(grace, cut);
        self.0.signal.cancel();
        let drained = draining.await;
        if let Some(threads) = &self.0.threads {
            threads.stop(grace, &drained, cut).await;
        }
        drained
    }

    pub(crate) fn identity(&self) -> usize {
        self.0.children.identity()
    }
}

impl Default for TaskGroup {
    fn default() -> Self {
        Self::new()
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        self.children.abort_all();
    }
}

impl fmt::Debug for TaskGroup {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let stats = self.stats();
        f.debug_struct("TaskGroup").field("stats", &stats).finish()
    }
}
