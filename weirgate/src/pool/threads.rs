//! The threads under a pool.
//!
//! Those of a blocking pool belong to a private Tokio runtime, which starts them on demand, retires
//! idle ones, and can join them with a time limit. Those of a CPU pool are plain threads: parallel
//! work would otherwise find that runtime, which runs no tasks, as its current one.

use std::time::Duration;

use tokio::runtime::Builder;
use tokio_util::sync::CancellationToken;

use crate::task::{Drained, OwnedRuntime, Threads};

#[derive(Debug)]
pub(super) struct PoolThreads {
    #[cfg(feature = "rayon")]
    cpu: Option<super::cpu::CpuThreads>,
    runtime: OwnedRuntime,
}

impl PoolThreads {
    pub(super) fn new(name: &str, threads: usize) -> Self {
        let runtime = Builder::new_current_thread()
            // Tokio adds to this number.
            .max_blocking_threads(threads.min(usize::MAX / 2))
            .thread_name(name)
            .build()
            .expect("a runtime without drivers needs nothing from the system");
        Self {
            #[cfg(feature = "rayon")]
            cpu: None,
            runtime: OwnedRuntime::new(runtime),
        }
    }

    #[cfg(feature = "rayon")]
    pub(super) fn with_rayon(name: &str, count: usize) -> Self {
        Self {
            cpu: Some(super::cpu::CpuThreads::new(name, count)),
            ..Self::new(name, 1)
        }
    }

    pub(super) async fn stop(
        &self,
        grace: Duration,
        drained: &Drained,
        cut: Option<&CancellationToken>,
    ) {
        #[cfg(feature = "rayon")]
        if let Some(cpu) = &self.cpu {
            cpu.stop(&self.runtime.handle);
        }
        self.runtime.stop(grace, drained, cut).await;
    }
}

impl Threads for PoolThreads {
    fn run(&self, work: Box<dyn FnOnce() + Send>) {
        #[cfg(feature = "rayon")]
        if let Some(cpu) = &self.cpu {
            return cpu.run(work);
        }
        self.runtime.handle.spawn_blocking(work);
    }
}
