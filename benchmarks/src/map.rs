//! Stream items that run in parallel.

use std::ops::Range;

use futures::{StreamExt, stream};
use futures_buffered::BufferedStreamExt;
use weirgate::FlowExt;

use crate::drive::in_chunks;
use crate::harness::Row;
use crate::jobs::{BySocket, ByTask, Job, Large, Ready, Timer, YieldNow, YieldsOnce, ok};
use crate::streams::{sum, sum_by};

const SPAWN: &str = "`spawn` + `buffered`";
const KEYS: u64 = 100;

pub fn rows() -> Vec<Row> {
    vec![
        concurrent::<YieldsOnce>(16),
        concurrent::<YieldsOnce>(1024),
        concurrent::<YieldsOnce>(20),
        concurrent::<YieldsOnce>(900),
        concurrent::<YieldsOnce>(1),
        concurrent::<YieldsOnce>(10_000).with_count(200_000),
        concurrent::<Ready>(16),
        concurrent::<ByTask>(37),
        concurrent::<BySocket>(37),
        concurrent::<YieldNow>(16),
        concurrent::<Timer>(10_000).with_count(100_000),
        three_items(),
        large_results(),
        per_key(),
        try_per_key(),
    ]
}

async fn ours<J: Job>(items: Range<u64>, limit: usize) -> u64 {
    let results = stream::iter(items).map_concurrent(limit, J::start);
    sum(results).await
}

async fn spawned<J: Job>(items: Range<u64>, limit: usize) -> u64 {
    let tasks = stream::iter(items).map(|number| tokio::spawn(J::start(number)));
    sum_by(tasks.buffered(limit), Result::unwrap).await
}

fn concurrent<J: Job>(limit: usize) -> Row {
    let name = format!("`map_concurrent`, limit {limit}, {}", J::NAME);
    Row::new(name, move |n| ours::<J>(0..n, limit))
        .peer(SPAWN, move |n| spawned::<J>(0..n, limit))
        .peer("`spawn` + futures-buffered", move |n| {
            let tasks = stream::iter(0..n).map(|number| tokio::spawn(J::start(number)));
            sum_by(tasks.buffered_ordered(limit), Result::unwrap)
        })
}

fn three_items() -> Row {
    Row::new("`map_concurrent`, limit 16, 3 items", |n| {
        in_chunks(n, 3, |items| ours::<YieldsOnce>(items, 16))
    })
    .peer(SPAWN, |n| {
        in_chunks(n, 3, |items| spawned::<YieldsOnce>(items, 16))
    })
}

fn large_results() -> Row {
    Row::new("`map_concurrent`, limit 16, results of 1 KiB", |n| {
        let results = stream::iter(0..n).map_concurrent(16, Large::start);
        sum_by(results, |large| large.number())
    })
    .peer(SPAWN, |n| {
        let tasks = stream::iter(0..n).map(|number| tokio::spawn(Large::start(number)));
        sum_by(tasks.buffered(16), |large| large.unwrap().number())
    })
}

fn per_key() -> Row {
    Row::new("`map_per_key`, limit 16, 100 keys", |n| {
        let results = stream::iter(0..n).map_per_key(16, |number| number % KEYS, YieldsOnce::start);
        sum(results)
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
        sum_by(tasks.buffered(16), Result::unwrap)
    })
}

fn try_per_key() -> Row {
    Row::new("`try_map_per_key`, limit 16, 100 keys", |n| {
        let results =
            stream::iter(0..n).try_map_per_key(16, |number| number % KEYS, ok::<YieldsOnce>);
        sum_by(results, Result::unwrap)
    })
    .peer(
        "`spawn` + `buffered`, each if its key's last succeeded",
        |n| {
            let mut last_of_key: Vec<_> = (0..KEYS).map(|_| None).collect();
            let tasks = stream::iter(0..n).map(move |number| {
                let (succeeded, success) = tokio::sync::oneshot::channel();
                let earlier = last_of_key[(number % KEYS) as usize].replace(success);
                tokio::spawn(async move {
                    if let Some(earlier) = earlier {
                        earlier.await.ok()?;
                    }
                    let result = ok::<YieldsOnce>(number).await.ok()?;
                    _ = succeeded.send(());
                    Some(result)
                })
            });
            sum_by(tasks.buffered(16), |result| result.unwrap().unwrap())
        },
    )
}
