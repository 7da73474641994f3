//! Where a job runs.

use std::fmt;
use std::sync::Arc;

use tokio::runtime::Handle;

use super::blocking::block_on;

/// Threads that may block.
pub(crate) trait Threads: fmt::Debug + Send + Sync {
    /// Runs `work`, or drops it if the threads have stopped.
    fn run(&self, work: Box<dyn FnOnce() + Send>);
}

#[derive(Debug, Clone)]
pub(crate) enum Executor {
    Runtime(Handle),
    /// A pool's threads, and the runtime of the job's caller.
    Pool(Box<(Arc<dyn Threads>, Handle)>),
    /// Loom's stand-in for a runtime: a thread for each task.
    #[cfg(weirgate_loom)]
    Model,
}

impl Executor {
    #[track_caller]
    #[inline]
    pub(crate) fn current() -> Self {
        #[cfg(weirgate_loom)]
        return Self::Model;
        #[cfg(not(weirgate_loom))]
        Self::Runtime(Handle::current())
    }

    pub(crate) fn try_current() -> Option<Self> {
        Handle::try_current().ok().map(Self::Runtime)
    }

    /// Spawns on the current runtime, with no clone of its handle.
    #[track_caller]
    #[inline(always)]
    pub(crate) fn spawn_here(task: impl Future<Output: Send> + Send + 'static) {
        #[cfg(weirgate_loom)]
        Self::Model.spawn(task);
        #[cfg(not(weirgate_loom))]
        drop(tokio::spawn(task));
    }

    pub(super) fn is_pool(&self) -> bool {
        matches!(self, Self::Pool(_))
    }

    /// Whether a task of this executor can run a job of the other, which is from the same queue.
    #[inline]
    pub(super) fn is(&self, other: &Self) -> bool {
        let id = |executor: &Self| match executor {
            Self::Runtime(handle) => Some(handle.id()),
            Self::Pool(pool) => Some(pool.1.id()),
            #[cfg(weirgate_loom)]
            Self::Model => None,
        };
        id(self) == id(other)
    }

    #[inline]
    pub(crate) fn spawn(&self, task: impl Future<Output: Send> + Send + 'static) {
        match self {
            Self::Runtime(handle) => drop(handle.spawn(task)),
            Self::Pool(pool) => {
                let runtime = pool.1.clone();
                // Entered for the whole task, as dropping a job or its value may spawn too.
                pool.0.run(Box::new(move || {
                    let _runtime = runtime.enter();
                    block_on(task);
                }));
            }
            #[cfg(weirgate_loom)]
            Self::Model => drop(loom::thread::spawn(|| drop(loom::future::block_on(task)))),
        }
    }
}
