//! Where a job runs.

use tokio::runtime::Handle;

use super::worker::Worker;

#[derive(Debug, Clone)]
pub(crate) enum Home {
    #[cfg_attr(weirgate_loom, expect(dead_code))]
    Runtime(Handle),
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

    /// Whether a worker of this home can run a job of the other.
    #[inline]
    pub(crate) fn is(&self, other: &Self) -> bool {
        self.runtime().map(Handle::id) == other.runtime().map(Handle::id)
    }

    #[inline]
    pub(crate) fn runtime(&self) -> Option<&Handle> {
        match self {
            Self::Runtime(handle) => Some(handle),
            #[cfg(weirgate_loom)]
            Self::Model => None,
        }
    }

    pub(super) fn spawn(&self, worker: Worker) {
        match self {
            Self::Runtime(handle) => drop(handle.spawn(worker)),
            #[cfg(weirgate_loom)]
            Self::Model => drop(loom::thread::spawn(|| loom::future::block_on(worker))),
        }
    }
}
