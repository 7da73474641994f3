//! The threads under a pool.
//!
//! Both kinds live in the blocking pool of a private Tokio runtime, which starts threads on demand,
//! retires idle ones, and can join them with a time limit.

use std::time::Duration;

use tokio::runtime::Builder;
use tokio_util::sync::CancellationToken;

use crate::task::{Drained, OwnedRuntime, Threads};

#[derive(Debug)]
pub(super) struct PoolThreads {
    /// Set for a CPU pool, until it stops. Declared first, so that its threads end first.
    #[cfg(feature = "rayon")]
    rayon: Option<crate::sync::Mutex<Option<std::sync::Arc<rayon_core::ThreadPool>>>>,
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
            rayon: None,
            runtime: OwnedRuntime::new(runtime),
        }
    }

    #[cfg(feature = "rayon")]
    pub(super) fn with_rayon(name: &str, threads: usize) -> Self {
        let mut this = Self::new(name, threads);
        let pool = rayon_core::ThreadPoolBuilder::new()
            .num_threads(threads)
            .spawn_handler(|thread| {
                this.runtime.handle.spawn_blocking(|| thread.run());
                Ok(())
            })
            .build()
            .expect("the spawn handler does not fail");
        this.rayon = Some(crate::sync::Mutex::new(Some(pool.into())));
        this
    }

    pub(super) async fn stop(
        &self,
        grace: Duration,
        drained: &Drained,
        cut: Option<&CancellationToken>,
    ) {
        #[cfg(feature = "rayon")]
        drop(self.rayon.as_ref().and_then(|pool| pool.lock().take()));
        self.runtime.stop(grace, drained, cut).await;
    }
}

impl Threads for PoolThreads {
    fn run(&self, worker: Box<dyn FnOnce() + Send>) {
        #[cfg(feature = "rayon")]
        if let Some(pool) = &self.rayon {
            let pool = pool.lock().clone();
            return pool.map_or((), |pool| pool.spawn(worker));
        }
        self.runtime.handle.spawn_blocking(worker);
    }

    fn keeps_workers(&self) -> bool {
        // A rayon thread that waits inside one job's `join` may pick up another worker, and must
        // get back to the first job after one.
        #[cfg(feature = "rayon")]
        return self.rayon.is_none();
        #[cfg(not(feature = "rayon"))]
        true
    }
}
