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
    /// Set for a CPU pool, and emptied when it stops.
    #[cfg(feature = "rayon")]
    rayon: Option<crate::sync::Mutex<Option<Rayon>>>,
    runtime: OwnedRuntime,
}

#[cfg(feature = "rayon")]
#[derive(Debug)]
struct Rayon {
    pool: std::sync::Arc<rayon_core::ThreadPool>,
    threads: Vec<std::thread::JoinHandle<()>>,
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
    pub(super) fn with_rayon(name: &str, count: usize) -> Self {
        let mut threads = Vec::new();
        let pool = rayon_core::ThreadPoolBuilder::new()
            .num_threads(count)
            .spawn_handler(|thread| {
                let named = std::thread::Builder::new().name(name.into());
                threads.push(named.spawn(|| thread.run())?);
                Ok(())
            })
            .build()
            .expect("the system cannot start a CPU pool's threads")
            .into();
        Self {
            rayon: Some(crate::sync::Mutex::new(Some(Rayon { pool, threads }))),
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
        if let Some(rayon) = &self.rayon {
            // Locked until the runtime has the joins, so that a second shutdown cannot stop it first.
            let mut rayon = rayon.lock();
            if let Some(Rayon { threads, .. }) = rayon.take() {
                self.runtime.handle.spawn_blocking(|| {
                    for thread in threads {
                        _ = thread.join();
                    }
                });
            }
        }
        self.runtime.stop(grace, drained, cut).await;
    }
}

impl Threads for PoolThreads {
    fn run(&self, worker: Box<dyn FnOnce() + Send>) {
        #[cfg(feature = "rayon")]
        if let Some(rayon) = &self.rayon {
            let pool = rayon.lock().as_ref().map(|rayon| rayon.pool.clone());
            if let Some(pool) = pool {
                pool.spawn(worker);
            }
            return;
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
