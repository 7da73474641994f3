//! Stream items that run in parallel.

use std::future::ready;

use futures::{StreamExt, stream};
use futures_buffered::BufferedStreamExt;
use weirgate::FlowExt;

use crate::harness::Row;
use crate::jobs::{Job, Large, Ready, Timer, YieldNow, YieldsOnce};

const SPAWN: &str = "`spawn` + `buffered`";

pub fn rows() -> Vec<Row> {
    vec![
        concurrent::<YieldsOnce>(16),
        concurrent::<YieldsOnce>(1024),
        concurrent::<YieldsOnce>(1),
        concurrent::<YieldsOnce>(10_000),
        concurrent::<Ready>(16),
        concurrent::<YieldNow>(16),
        concurrent::<Timer>(10_000),
        three_items(),
        large_results(),
        per_key(),
    ]
}

async fn ours<J: Job>(items: std::ops::Range<u64>, limit: usize) -> u64 {
    let results = stream::iter(items).map_concurrent(limit, J::start);
    results.fold(0, |sum, number| ready(sum + number)).await
}

async fn spawned<J: Job>(items: std::ops::Range<u64>, limit: usize) -> u64 {
    let tasks = stream::iter(items).map(|number| tokio::spawn(J::start(number)));
    (tasks
        .buffered(limit)
        .fold(0, |sum, number| ready(sum + number.unwrap())))
    .await
}

fn concurrent<J: Job>(limit: usize) -> Row {
    let name = format!("`map_concurrent`, limit {limit}, {}", J::NAME);
    Row::new(name, move |n| ours::<J>(0..n, limit))
        .peer(SPAWN, move |n| spawned::<J>(0..n, limit))
        .peer("`spawn` + futures-buffered", move |n| {
            let tasks = stream::iter(0..n).map(|number| tokio::spawn(J::start(number)));
            (tasks.buffered_ordered(limit)).fold(0, |sum, number| ready(sum + number.unwrap()))
        })
}

fn three_items() -> Row {
    async fn in_threes<F: Future<Output = u64>>(
        count: u64,
        map: fn(std::ops::Range<u64>, usize) -> F,
    ) -> u64 {
        let mut sum = 0;
        for first in (0..count).step_by(3) {
            sum += map(first..count.min(first + 3), 16).await;
        }
        sum
    }
    Row::new("`map_concurrent`, limit 16, 3 items", |n| {
        in_threes(n, ours::<YieldsOnce>)
    })
    .peer(SPAWN, |n| in_threes(n, spawned::<YieldsOnce>))
}

fn large_results() -> Row {
    Row::new("`map_concurrent`, limit 16, results of 1 KiB", |n| {
        let results = stream::iter(0..n).map_concurrent(16, Large::start);
        results.fold(0, |sum, large| ready(sum + large.number()))
    })
    .peer(SPAWN, |n| {
        let tasks = stream::iter(0..n).map(|number| tokio::spawn(Large::start(number)));
        (tasks.buffered(16)).fold(0, |sum, large| ready(sum + large.unwrap().number()))
    })
}

fn per_key() -> Row {
    const KEYS: u64 = 100;
    Row::new("`map_per_key`, limit 16, 100 keys", |n| {
        let results = stream::iter(0..n).map_per_key(16, |number| number % KEYS, YieldsOnce::start);
        results.fold(0, |sum, number| ready(sum + number))
    })
    .peer("`spawn` + `buffered`, each after its key's last", |n| {
        let mut last_of_key: Vec<_> = (0..KEYS).map(|_| None).collect();
        let tasks = stream::iter(0..n).map(move |number| {
            let (ended, end) = tokio::sync::oneshot::channel::<()>();
            let earlier = last_of_key[(number % KEYS) as usize].replace(end);
            tokio::spawn(async move {
                let _ended = ended;
                if let Some(earlier) = earlier {
                    _ = earlier.await;
                }
                YieldsOnce::start(number).await
            })
        });
        (tasks.buffered(16)).fold(0, |sum, number| ready(sum + number.unwrap()))
    })
}
