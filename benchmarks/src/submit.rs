//! Work that is handed to the runtime: `submit`.

use std::fmt::Debug;
use std::sync::Arc;

use tokio::sync::Semaphore;
use weirgate::Limiter;

use crate::harness::{BATCH, Row};
use crate::jobs::{Job, Ready, YieldNow, YieldsOnce};

pub fn rows() -> Vec<Row> {
    let never_reached = BATCH as usize;
    vec![
        row::<YieldsOnce>("limit 8, batches of 1,024", 8, BATCH),
        row::<YieldNow>("limit 8, batches of 1,024", 8, BATCH),
        row::<Ready>("limit 8, batches of 1,024", 8, BATCH),
        row::<YieldsOnce>("one at a time", 8, 1),
        row::<YieldsOnce>(
            "limit never reached, batches of 1,024",
            never_reached,
            BATCH,
        ),
    ]
}

fn row<J: Job>(shape: &str, limit: usize, batch: u64) -> Row {
    let name = format!("`submit`, {shape}, {}", J::NAME);
    Row::new(name, move |n| submit::<J>(n, limit, batch)).peer("`spawn` + `Semaphore`", move |n| {
        spawn::<J>(n, limit, batch)
    })
}

async fn submit<J: Job>(count: u64, limit: usize, batch: u64) -> u64 {
    let limiter = Limiter::new(limit, batch as usize);
    sum_in_batches(count, batch, |n| limiter.submit(J::start(n))).await
}

async fn spawn<J: Job>(count: u64, limit: usize, batch: u64) -> u64 {
    let running = Arc::new(Semaphore::new(limit));
    let start = |n| {
        let running = running.clone();
        tokio::spawn(async move {
            let _permit = running.acquire().await.unwrap();
            J::start(n).await
        })
    };
    sum_in_batches(count, batch, start).await
}

/// Starts `batch` tasks, awaits them in order, and repeats.
pub async fn sum_in_batches<Task, E>(count: u64, batch: u64, start: impl Fn(u64) -> Task) -> u64
where
    Task: Future<Output = Result<u64, E>>,
    E: Debug,
{
    let mut sum = 0;
    let mut tasks = Vec::new();
    for first in (0..count).step_by(batch as usize) {
        tasks.extend((first..first + batch).map(&start));
        for task in tasks.drain(..) {
            sum += task.await.unwrap();
        }
    }
    sum
}
