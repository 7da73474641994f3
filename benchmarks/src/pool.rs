//! Closures on other threads.

use std::hint::black_box;
use std::sync::Arc;

use tokio::sync::Semaphore;
use tokio::task::{JoinHandle, spawn_blocking};
use weirgate::Pool;

use crate::drive::{chunks, in_batches, in_tasks};
use crate::harness::{BATCH, Row};

const THREADS: usize = 4;
const SPAWN_BLOCKING: &str = "`spawn_blocking` + `Semaphore`";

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
        run("one at a time", 1),
        run("64 tasks", 64),
    ]
}

fn row(name: &str, make: fn() -> Pool, threads: usize, batch: u64) -> Row {
    let pool = make();
    let ours = move |count| {
        let pool = pool.clone();
        async move { in_batches(count, batch, |n| pool.submit(move || black_box(n))).await }
    };
    Row::new(name, ours).peer(SPAWN_BLOCKING, move |count| {
        with_semaphore(count, threads, batch)
    })
}

fn run(shape: &str, tasks: u64) -> Row {
    let pool = Pool::blocking(THREADS, tasks as usize);
    Row::new(format!("`Pool::run`, 4 threads, {shape}"), move |count| {
        let pool = pool.clone();
        async move {
            in_tasks!(count, tasks, |pool, n| {
                pool.run(move || black_box(n)).await.unwrap()
            })
        }
    })
    .peer(SPAWN_BLOCKING, move |count| async move {
        let running = Arc::new(Semaphore::new(THREADS));
        in_tasks!(count, tasks, |running, n| {
            start(&running, n).await.await.unwrap()
        })
    })
}

async fn with_semaphore(count: u64, threads: usize, batch: u64) -> u64 {
    let running = Arc::new(Semaphore::new(threads));
    let (mut sum, mut tasks) = (0, Vec::new());
    for chunk in chunks(count, batch) {
        for number in chunk {
            tasks.push(start(&running, number).await);
        }
        for task in tasks.drain(..) {
            sum += task.await.unwrap();
        }
    }
    sum
}

/// Takes the permit before spawning, which is the faster way and holds no idle thread.
async fn start(running: &Arc<Semaphore>, number: u64) -> JoinHandle<u64> {
    let permit = running.clone().acquire_owned().await.unwrap();
    spawn_blocking(move || {
        let _permit = permit;
        black_box(number)
    })
}
