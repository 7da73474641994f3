//! Callers that are tasks, each of which calls again as soon as it has an answer.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use tokio::task::JoinSet;
use tokio::time::sleep;
use weirgate::Limiter;

pub fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

#[derive(Debug, Clone, Copy)]
pub enum Way {
    Permit,
    Run,
    Submit,
}

pub const WAYS: [Way; 3] = [Way::Permit, Way::Run, Way::Submit];

/// A backend with room for any number of calls.
#[derive(Default)]
pub struct Backend {
    pub millis: AtomicU64,
    pub fails: AtomicBool,
    successes: AtomicU64,
}

impl Backend {
    pub fn new(millis: u64) -> Arc<Self> {
        let backend = Self::default();
        backend.millis.store(millis, Relaxed);
        Arc::new(backend)
    }

    pub async fn call(self: Arc<Self>) -> Result<(), &'static str> {
        sleep(ms(self.millis.load(Relaxed))).await;
        if self.fails.load(Relaxed) {
            return Err("overloaded");
        }
        self.successes.fetch_add(1, Relaxed);
        Ok(())
    }

    pub async fn successes_in(&self, seconds: u64) -> u64 {
        let before = self.successes.load(Relaxed);
        sleep(ms(seconds * 1000)).await;
        self.successes.load(Relaxed) - before
    }
}

pub async fn call(limiter: Limiter, backend: Arc<Backend>, way: Way, weight: usize) {
    let request = limiter.request().weight(weight);
    match way {
        Way::Run => _ = request.try_run(backend.call()).await,
        Way::Submit => _ = request.try_submit(backend.call()).await,
        Way::Permit => {
            let permit = request.acquire().await.unwrap();
            if backend.call().await.is_err() {
                permit.fail();
            }
        }
    }
}

/// They stop when the set is dropped.
pub fn callers<F>(count: usize, call: impl Fn() -> F + Clone + Send + 'static) -> JoinSet<()>
where
    F: Future + Send,
{
    let mut callers = JoinSet::new();
    for call in std::iter::repeat_n(call, count) {
        callers.spawn(async move {
            loop {
                call().await;
            }
        });
    }
    callers
}
