//! Where a job runs.

use std::fmt;
use std::sync::Arc;

use tokio::runtime::Handle;

use super::block_on;

/// Threads that may block.
pub(crate) trait Threads: fmt::Debug + Send + Sync {
    /// Runs `worker`, or drops it if the threads have stopped.
    fn run(&self, worker: Box<dyn FnOnce() + Send>);

    /// Whether a worker may stay on its thread for one job after another.
    fn keeps_workers(&self) -> bool;
}

#[derive(Debug, Clone)]
pub(crate) enum Home {
    Runtime(Handle),
    /// A pool's threads, and the runtime of the job's caller.
    Pool(Box<(Arc<dyn Threads>, Handle)>),
    /// Under a model, each worker is a thread that loom schedules.
    #[cfg(weirgate_loom)]
    Model,
}

impl Home {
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

    /// Whether a worker of this home can run a job of the other, which has the same keeper.
    #[inline]
    pub(crate) fn is(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Runtime(one), Self::Runtime(other)) => one.id() == other.id(),
            (Self::Pool(one), Self::Pool(other)) => {
                one.1.id() == other.1.id() && one.0.keeps_workers()
            }
            _ => cfg!(weirgate_loom),
        }
    }

    #[inline]
    pub(super) fn is_pool(&self) -> bool {
        matches!(self, Self::Pool(_))
    }

    #[inline]
    pub(crate) fn runtime(&self) -> Option<&Handle> {
        match self {
            Self::Runtime(handle) => Some(handle),
            Self::Pool(pool) => Some(&pool.1),
            #[cfg(weirgate_loom)]
            Self::Model => None,
        }
    }

    pub(super) fn spawn(&self, worker: impl Future<Output = ()> + Send + 'static) {
        match self {
            Self::Runtime(handle) => drop(handle.spawn(worker)),
            Self::Pool(pool) => {
                let runtime = pool.1.clone();
                // Entered for the whole worker, as dropping a job or its value may spawn too.
                pool.0.run(Box::new(move || {
                    let _runtime = runtime.enter();
                    block_on(worker);
                }));
            }
            #[cfg(weirgate_loom)]
            Self::Model => drop(loom::thread::spawn(|| loom::future::block_on(worker))),
        }
    }
}
