//! The ways to make a pool.

use std::sync::Arc;
use std::time::Duration;

use super::Pool;
use super::threads::PoolThreads;
use crate::error::nonzero;
use crate::limit::{Limiter, LimiterBuilder};

impl Pool {
    /// A pool for blocking calls: `threads` run at once, and `queue` more may wait.
    ///
    /// Threads start on demand, and end after ten idle seconds.
    ///
    /// # Panics
    ///
    /// If `threads` is 0.
    #[track_caller]
    pub fn blocking(threads: usize, queue: usize) -> Self {
        Self::blocking_builder(threads, queue).build()
    }

    /// As [`blocking`](Self::blocking), with options.
    ///
    /// ```
    /// let files = weirgate::Pool::blocking_builder(32, 1024).name("files").build();
    /// ```
    ///
    /// # Panics
    ///
    /// If `threads` is 0.
    #[track_caller]
    pub fn blocking_builder(threads: usize, queue: usize) -> PoolBuilder {
        PoolBuilder {
            jobs: Limiter::for_pool(nonzero("threads", threads), queue),
            threads,
            start: |count| PoolThreads::new("weirgate-pool", count),
        }
    }

    /// A pool for computation: one thread for each core, and `queue` more jobs may wait.
    ///
    /// It is a rayon pool of its own, so parallel iterators inside a job stay on its threads.
    /// No job ever runs on top of another. Rayon may run a job's parallel items on top of another job,
    /// so read the [`context`](crate::context) and the runtime handle before the parallel part, and
    /// pass in what it needs.
    ///
    /// # Panics
    ///
    /// If the system cannot start the threads.
    #[cfg(feature = "rayon")]
    #[track_caller]
    pub fn cpu(queue: usize) -> Self {
        Self::cpu_builder(queue).build()
    }

    /// As [`cpu`](Self::cpu), with options.
    #[cfg(feature = "rayon")]
    #[track_caller]
    pub fn cpu_builder(queue: usize) -> PoolBuilder {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        PoolBuilder {
            start: |count| PoolThreads::with_rayon("weirgate-cpu", count),
            ..Self::blocking_builder(cores, queue)
        }
    }
}

/// Options for a [`Pool`], from [`Pool::blocking_builder`] or `Pool::cpu_builder`.
#[derive(Debug, Clone)]
#[must_use = "call `build` to get the pool"]
pub struct PoolBuilder {
    jobs: LimiterBuilder,
    threads: usize,
    start: fn(usize) -> PoolThreads,
}

impl PoolBuilder {
    /// Names the pool in warnings and in the [`dump`](crate::dump()).
    ///
    /// With the `metrics` feature, a named pool reports to the recorder that is installed when it is
    /// built.
    pub fn name(mut self, name: impl Into<String>) -> Self {
        self.jobs = self.jobs.name(name);
        self
    }

    /// Warns through `tracing` once jobs have waited or been refused for `time`, and none has ended.
    ///
    /// See [`LimiterBuilder::stall_after`].
    ///
    /// # Panics
    ///
    /// If `time` is zero.
    #[track_caller]
    pub fn stall_after(mut self, time: Duration) -> Self {
        self.jobs = self.jobs.stall_after(time);
        self
    }

    /// Makes the pool.
    ///
    /// # Panics
    ///
    /// If the system cannot start a CPU pool's threads.
    #[track_caller]
    pub fn build(self) -> Pool {
        Pool {
            jobs: self.jobs.build(),
            threads: Arc::new((self.start)(self.threads)),
        }
    }
}
