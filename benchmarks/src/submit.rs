//! Work that is handed to the runtime: `submit`.

use std::sync::Arc;

use futures::FutureExt;
use tokio::sync::Semaphore;
use tokio::time::timeout;
use weirgate::Limiter;

use crate::drive::{each, in_batches};
use crate::harness::{BATCH, NEVER, Row};
use crate::jobs::{BySocket, ByTask, Job, Ready, YieldNow, YieldsOnce, ok};
use crate::pair::LIMIT;

pub fn rows() -> Vec<Row> {
    let never_reached = BATCH as usize;
    vec![
        row::<YieldsOnce>("limit 8, batches of 1,024", LIMIT, BATCH),
        row::<YieldsOnce>("limit 12, batches of 700", 12, 700),
        row::<YieldNow>("limit 8, batches of 1,024", LIMIT, BATCH),
        row::<Ready>("limit 8, batches of 1,024", LIMIT, BATCH),
        row::<YieldsOnce>("one at a time", LIMIT, 1),
        row::<ByTask>("limit 37, batches of 300", 37, 300),
        row::<BySocket>("limit 37, batches of 300", 37, 300),
        Row::new(
            "`try_submit`, limit 37, batches of 300, item yields once",
            try_submit,
        )
        .peer("`spawn` + `Semaphore`", |n| spawn::<YieldsOnce>(n, 37, 300)),
        row::<YieldsOnce>(
            "limit never reached, batches of 1,024",
            never_reached,
            BATCH,
        ),
        Row::new(
            "`submit` with `max_wait`, limit 8, batches of 1,024, item yields once",
            submit_with_max_wait,
        )
        .peer("`spawn` + `Semaphore` + `timeout`", spawn_with_timeout),
        Row::new("`submit`, refused when full", refused).peer("`Semaphore`", semaphore_refused),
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
    in_batches(count, batch, |n| limiter.submit(J::start(n))).await
}

async fn try_submit(count: u64) -> u64 {
    let limiter = Limiter::new(37, 300);
    in_batches(count, 300, |n| {
        limiter.try_submit(ok::<YieldsOnce>(n)).map(Result::unwrap)
    })
    .await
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
    in_batches(count, batch, start).await
}

async fn submit_with_max_wait(count: u64) -> u64 {
    let limiter = Limiter::builder(LIMIT, BATCH as usize)
        .max_wait(NEVER)
        .build();
    in_batches(count, BATCH, |n| limiter.submit(YieldsOnce::start(n))).await
}

async fn spawn_with_timeout(count: u64) -> u64 {
    let running = Arc::new(Semaphore::new(LIMIT));
    let start = |n| {
        let running = running.clone();
        tokio::spawn(async move {
            let _permit = timeout(NEVER, running.acquire()).await.unwrap().unwrap();
            YieldsOnce::start(n).await
        })
    };
    in_batches(count, BATCH, start).await
}

async fn refused(count: u64) -> u64 {
    let limiter = Limiter::new(1, 0);
    let _only_permit = limiter.try_acquire().unwrap();
    each(count, async |n| {
        limiter.submit(Ready::start(0)).await.unwrap_or(n)
    })
    .await
}

/// Asks before it spawns, and so never does.
async fn semaphore_refused(count: u64) -> u64 {
    let admitted = Arc::new(Semaphore::new(0));
    each(count, async |n| {
        assert!(admitted.clone().try_acquire_owned().is_err());
        n
    })
    .await
}
