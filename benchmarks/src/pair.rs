//! A limit and a bounded queue as they are written by hand: one semaphore for each bound.

use std::sync::Arc;

use tokio::sync::Semaphore;

use crate::drive::in_tasks;
use crate::jobs::Job;

pub const PAIR: &str = "two `Semaphore`s";
pub const LIMIT: usize = 8;
/// Room for all the `TASKS`, so that none is refused.
pub const QUEUE: usize = 64;
pub const TASKS: u64 = 64;

#[derive(Clone)]
pub struct Pair {
    pub admitted: Arc<Semaphore>,
    pub running: Arc<Semaphore>,
}

impl Pair {
    pub fn new(limit: usize, queue: usize) -> Self {
        Self {
            admitted: Arc::new(Semaphore::new(limit + queue)),
            running: Arc::new(Semaphore::new(limit)),
        }
    }

    pub async fn run<F: Future>(&self, job: F) -> Option<F::Output> {
        let _place = self.admitted.try_acquire().ok()?;
        let _permit = self.running.acquire().await.ok()?;
        Some(job.await)
    }
}

pub async fn pair<J: Job>(count: u64, tasks: u64) -> u64 {
    let pair = Pair::new(LIMIT, QUEUE);
    in_tasks!(count, tasks, |pair, n| pair.run(J::start(n)).await.unwrap())
}
