//! The group's calls.

use std::fmt::{self, Display};
use std::sync::Arc;
use std::time::Duration;

use tokio::runtime::Handle;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::monitor::Monitor;
use crate::clock::{after, until};
use crate::context::{Cancellation, Context};
use crate::error::Rejected;
use crate::limit::{Stats, Totals};
use crate::owner::{Node, NodeRef, Owner};
use crate::sync::{AtomicU64, Ordering, WakeAll};
use crate::task::{Drained, Executor, Failure, Job, OwnedRuntime, SETTLE, Setup, Task};
use crate::task::{boxed_if_large, error_of, never_fails, until_cut};
use crate::watch::Site;

/// Owns background tasks, so that they end with their component and are waited for at shutdown.
///
/// One child's failure does not touch the others, and a finished child is freed at once. Clones
/// share one group, and dropping the last aborts all that still run, so a child should not keep a
/// clone for longer than it needs. A group does not bound its children: put work that arrives from
/// outside through a [`Limiter`](crate::Limiter).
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
    owner: Owner,
    monitor: Arc<Monitor>,
    signal: Cancellation,
    idlers: Arc<WakeAll>,
    refused: AtomicU64,
    /// `None` runs each child where it was spawned.
    executor: Option<Executor>,
    threads: Option<OwnedRuntime>,
}

impl TaskGroup {
    pub(super) fn with(
        name: Option<String>,
        site: Site,
        runtime: Option<Handle>,
        threads: Option<OwnedRuntime>,
    ) -> Self {
        let node: NodeRef = Node::new(site, None, ());
        Self(Arc::new(Group {
            monitor: Monitor::new(node.clone(), name),
            owner: Owner::at(node),
            signal: Cancellation::new(None, None),
            idlers: Arc::default(),
            refused: AtomicU64::new(0),
            executor: runtime.map(Executor::Runtime),
            threads,
        }))
    }

    /// Starts `future` with the caller's span and values, but not its deadline or cancel signal.
    ///
    /// [`detach`](Task::detach) the task to leave it to the group. After a close, the task has
    /// already failed with [`Rejected::Closed`].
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
        boxed_if_large!(future: F, self.start(future, never_fails))
    }

    /// As [`spawn`](Self::spawn), and counts an `Err` from `future` as a failure.
    ///
    /// An error that nobody reads, as that of a detached task, is logged through `tracing`.
    ///
    /// # Panics
    ///
    /// Outside a Tokio runtime, if the group has none of its own.
    #[track_caller]
    pub fn try_spawn<F, T, E>(&self, future: F) -> Task<Result<T, E>>
    where
        F: Future<Output = Result<T, E>> + Send + 'static,
        T: Send + 'static,
        E: Display + Send + 'static,
    {
        boxed_if_large!(future: F, self.start(future, error_of))
    }

    #[track_caller]
    #[inline]
    fn start<F>(&self, future: F, failure: Failure<F::Output>) -> Task<F::Output>
    where
        F: Future<Output: Send> + Send + 'static,
    {
        let setup = Setup::new(Context::under(Some(self.0.signal.clone())));
        let (job, task) = Job::new(future, setup.under(self.0.owner.node()), failure);
        let has_joined = job.join();
        self.0.monitor.report_spawn(has_joined);
        match &self.0.executor {
            _ if !has_joined => {
                self.0.refused.fetch_add(1, Ordering::Relaxed);
                job.boxed().refuse(Rejected::Closed);
            }
            Some(executor) => executor.spawn(job),
            None => Executor::spawn_here(job),
        }
        task
    }

    /// The running children, as `active`, and how the others ended.
    pub fn stats(&self) -> Stats {
        let children = self.0.owner.node().census();
        let refused = Totals {
            closed: self.0.refused.load(Ordering::Relaxed),
            ..Totals::default()
        };
        Stats {
            limit: usize::MAX,
            active: children.alive,
            remaining_active: usize::MAX - children.alive,
            closed: children.is_closed,
            totals: refused.with(children.endings),
            ..Stats::default()
        }
    }

    /// Resolves when no child is running. The group stays open.
    ///
    /// A child that awaits this waits for itself, and so for ever.
    pub async fn idle(&self) {
        let is_idle = |waker: &_| self.0.owner.poll_empty(waker).is_ready().then_some(());
        self.0.idlers.until(is_idle).await;
        tokio::task::coop::consume_budget().await;
    }

    /// Refuses new children, and leaves the running ones alone.
    pub fn close(&self) {
        self.0.owner.node().close();
    }

    /// Closes the group, fires [`context::cancelled`](crate::context::cancelled) in its children,
    /// and aborts those that are still running after `grace`. Then it stops the group's threads.
    ///
    /// It warns through `tracing` of the children that it aborts, with their call sites, and waits up
    /// to 100 ms past the grace for them to be dropped.
    pub async fn shutdown(&self, grace: Duration) -> Drained {
        self.shutdown_or(grace, None).await
    }

    /// As `shutdown`, but the grace also ends when `cut` fires.
    pub(crate) async fn shutdown_or(
        &self,
        grace: Duration,
        cut: Option<&CancellationToken>,
    ) -> Drained {
        let (node, started) = (self.0.owner.node(), Instant::now());
        node.close();
        // Counted before the signal, so that children that end at once are in the report.
        let before = node.census();
        self.0.signal.cancel();
        until_cut(after(grace), cut, self.idle()).await;

        let left = node.census();
        self.0.monitor.warn_of_live_tasks(started.elapsed());
        node.stop_children();
        until(after(SETTLE), self.idle()).await;
        let drained = Drained {
            aborted: left.alive as u64,
            drain_time: started.elapsed(),
            ..Drained::between(before.endings, left.endings)
        };
        if let Some(threads) = &self.0.threads {
            threads.stop(grace, &drained, cut).await;
        }
        drained
    }

    pub(crate) fn identity(&self) -> usize {
        Arc::as_ptr(&self.0).addr()
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        // The owner around this drop waits for them.
        self.owner.node().stop_children();
    }
}

impl fmt::Debug for TaskGroup {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let stats = self.stats();
        f.debug_struct("TaskGroup").field("stats", &stats).finish()
    }
}
