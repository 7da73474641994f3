//! Closures on other threads.

use std::hint::black_box;
use std::sync::Arc;

use tokio::sync::Semaphore;
use tokio::task::spawn_blocking;
use weirgate::Pool;

use crate::harness::{BATCH, Row};
use crate::submit::sum_in_batches;

const THREADS: usize = 4;

pub fn rows() -> Vec<Row> {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let blocking = || Pool::blocking(THREADS, BATCH as usize);
    let cpu = || Pool::cpu(BATCH as usize);
    vec![
        row(
            "`Pool::blocking`, 4 threads, batches of 1,024",
            blocking,
            THREADS,
            BATCH,
        ),
        row("`Pool::blocking`, one at a time", blocking, THREADS, 1),
        row("`Pool::cpu`, batches of 1,024", cpu, cores, BATCH),
        row("`Pool::cpu`, one at a time", cpu, cores, 1),
    ]
}

fn row(name: &str, make: fn() -> Pool, threads: usize, batch: u64) -> Row {
    let pool = make();
    let ours = move |count| {
        let pool = pool.clone();
        async move { sum_in_batches(count, batch, |n| pool.submit(move || black_box(n))).await }
    };
    Row::new(name, ours).peer("`spawn_blocking` + `Semaphore`", move |count| {
        with_semaphore(count, threads, batch)
    })
}

/// Takes the permit before spawning, which is the faster way and holds no idle thread.
async fn with_semaphore(count: u64, threads: usize, batch: u64) -> u64 {
    let running = Arc::new(Semaphore::new(threads));
    let (mut sum, mut tasks) = (0, Vec::new());
    for first in (0..count).step_by(batch as usize) {
        for number in first..first + batch {
            let permit = running.clone().acquire_owned().await.unwrap();
            tasks.push(spawn_blocking(move || {
                let _permit = permit;
                black_box(number)
            }));
        }
        for task in tasks.drain(..) {
            sum += task.await.unwrap();
        }
    }
    sum
}
