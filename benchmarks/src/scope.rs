//! Scopes, and their forked and spawned children.

use std::convert::Infallible;
use std::ops::Range;
use std::sync::Arc;

use futures::future::BoxFuture;
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use tokio::sync::Semaphore;
use tokio::task::JoinSet;
use weirgate::{first_success, scope, supervised};

use crate::drive::{chunks, each, in_batches, in_chunks};
use crate::harness::{BATCH, Row};
use crate::jobs::{Job, Timer, YieldNow, YieldsOnce, ok};
use crate::tally::{SharedTally, Tally};

const LIMIT: usize = 24;

pub fn rows() -> Vec<Row> {
    vec![
        three_forks::<YieldsOnce>(),
        three_forks::<YieldNow>(),
        limited_spawns::<YieldsOnce>(true),
        limited_spawns::<YieldsOnce>(false),
        limited_spawns::<YieldNow>(true),
        many_forks::<YieldsOnce>(),
        many_forks::<YieldNow>(),
        Row::new("`scope`, 3 `spawn`s, per scope", three_spawns::<YieldsOnce>)
            .peer("`JoinSet`", three_in_join_set::<YieldsOnce>),
        Row::new("`first_success` of 3 `fork`s, per scope", first_of_three)
            .peer("`select_ok`", select_ok_of_three),
        Row::new("`supervised`, 1,024 `fork`s", supervised_forks).peer("`join_all`", join_all),
        unlimited_spawns::<YieldsOnce>("one at a time", 1),
        unlimited_spawns::<Timer>("10,000 at a time", 10_000).with_count(50_000),
        Row::new("`scope`, 1,024 `spawn`s, handles dropped", unawaited_spawns)
            .peer("`JoinSet`", unawaited_in_join_set),
    ]
}

fn three_forks<J: Job>() -> Row {
    let forks = async |n| {
        let sum = scope(async |s| {
            let [a, b, c] = [n, 0, 0].map(|n| s.fork(ok::<J>(n)));
            Ok(a.await + b.await + c.await)
        });
        sum.await.unwrap()
    };
    let join = async |n| {
        let (a, b, c) = tokio::join!(J::start(n), J::start(0), J::start(0));
        a + b + c
    };
    Row::new(
        format!("`scope`, 3 `fork`s, per scope, {}", J::NAME),
        move |n| each(n, forks),
    )
    .peer("`join!`", move |n| each(n, join))
}

async fn three_spawns<J: Job>(count: u64) -> u64 {
    each(count, async |n| {
        let sum = scope(async |s| {
            let [a, b, c] = [n, 0, 0].map(|n| s.spawn(ok::<J>(n)));
            Ok(a.await + b.await + c.await)
        });
        sum.await.unwrap()
    })
    .await
}

async fn three_in_join_set<J: Job>(count: u64) -> u64 {
    each(count, async |n| {
        let tasks = JoinSet::from_iter([n, 0, 0].map(J::start));
        tasks.join_all().await.into_iter().sum()
    })
    .await
}

fn limited_spawns<J: Job>(awaits_ready: bool) -> Row {
    let shape = match awaits_ready {
        true => "each after `ready`",
        false => "batches of 1,024",
    };
    let name = format!("`scope.limit({LIMIT})`, `spawn`, {shape}, {}", J::NAME);
    let row = Row::new(name, move |n| spawn_limited::<J>(n, awaits_ready));
    match awaits_ready {
        true => row.peer("`JoinSet`", join_set::<J>),
        false => row.peer("`JoinSet` + `Semaphore`", |n| {
            in_chunks(n, BATCH, all_at_once::<J>)
        }),
    }
}

/// Hands a whole batch in, as a scope does that never waits for `ready`.
async fn all_at_once<J: Job>(numbers: Range<u64>) -> u64 {
    let slots = Arc::new(Semaphore::new(LIMIT));
    let tasks = JoinSet::from_iter(numbers.map(|number| {
        let slots = slots.clone();
        async move {
            let _permit = slots.acquire().await.unwrap();
            J::start(number).await
        }
    }));
    tasks.join_all().await.into_iter().sum()
}

async fn spawn_limited<J: Job>(count: u64, awaits_ready: bool) -> u64 {
    let mut sum = 0;
    for numbers in chunks(count, BATCH) {
        let batch = scope(async |s| {
            let mut children = Vec::with_capacity(BATCH as usize);
            for number in numbers {
                if awaits_ready {
                    s.ready().await;
                }
                children.push(s.spawn(ok::<J>(number)));
            }
            let mut sum = 0;
            for child in children {
                sum += child.await;
            }
            Ok(sum)
        });
        sum += batch.limit(LIMIT).await.unwrap();
    }
    sum
}

async fn join_set<J: Job>(count: u64) -> u64 {
    let (mut tasks, mut sum) = (JoinSet::new(), 0);
    for number in 0..count {
        if tasks.len() == LIMIT {
            sum += tasks.join_next().await.unwrap().unwrap();
        }
        tasks.spawn(J::start(number));
    }
    sum + tasks.join_all().await.into_iter().sum::<u64>()
}

fn many_forks<J: Job>() -> Row {
    let forks = async |count| {
        let tally = Tally::default();
        for numbers in chunks(count, BATCH) {
            let batch = scope(async |s| {
                for number in numbers {
                    s.fork(tally.add::<J>(number).map(Ok::<_, Infallible>));
                }
                Ok(())
            });
            batch.await.unwrap();
        }
        tally.sum()
    };
    let unordered = async |count| {
        let tally = Tally::default();
        for numbers in chunks(count, BATCH) {
            let batch = numbers.map(|number| tally.add::<J>(number).boxed());
            let mut batch: FuturesUnordered<BoxFuture<()>> = batch.collect();
            while batch.next().await.is_some() {}
        }
        tally.sum()
    };
    Row::new(format!("`scope`, 1,024 `fork`s, {}", J::NAME), forks)
        .peer("`FuturesUnordered` of boxes", unordered)
}

async fn first_of_three(count: u64) -> u64 {
    each(count, async |n| {
        let first = first_success(async |s| {
            for _ in 0..3 {
                s.fork(ok::<YieldsOnce>(n));
            }
        });
        first.await.unwrap()
    })
    .await
}

async fn select_ok_of_three(count: u64) -> u64 {
    each(count, async |n| {
        let tries = (0..3).map(|_| ok::<YieldsOnce>(n).boxed());
        futures::future::select_ok(tries).await.unwrap().0
    })
    .await
}

async fn supervised_forks(count: u64) -> u64 {
    in_chunks(count, BATCH, async |numbers| {
        let outcomes = supervised(async |s| {
            for number in numbers {
                s.fork(ok::<YieldsOnce>(number));
            }
        });
        let outcomes = outcomes.await.into_iter();
        outcomes.filter_map(|outcome| outcome.ok()).sum()
    })
    .await
}

async fn join_all(count: u64) -> u64 {
    in_chunks(count, BATCH, async |numbers| {
        let all = numbers.map(|n| YieldsOnce::start(n).boxed());
        futures::future::join_all(all).await.into_iter().sum()
    })
    .await
}

/// One scope, or one set, lasts through all the batches.
fn unlimited_spawns<J: Job>(shape: &str, batch: u64) -> Row {
    let name = format!("`scope`, `spawn`, {shape}, {}", J::NAME);
    Row::new(name, move |count| async move {
        let sum = scope(async |s| {
            let spawn = |n| s.spawn(ok::<J>(n)).map(Ok::<_, Infallible>);
            Ok(in_batches(count, batch, spawn).await)
        });
        sum.await.unwrap()
    })
    .peer("`JoinSet`", move |count| async move {
        let (mut tasks, mut sum) = (JoinSet::new(), 0);
        for numbers in chunks(count, batch) {
            tasks.extend(numbers.map(J::start));
            while let Some(number) = tasks.join_next().await {
                sum += number.unwrap();
            }
        }
        sum
    })
}

async fn unawaited_spawns(count: u64) -> u64 {
    let tally = SharedTally::default();
    for numbers in chunks(count, BATCH) {
        let batch = scope(async |s| {
            for number in numbers {
                s.spawn(tally.add::<YieldsOnce>(number).map(Ok::<_, Infallible>));
            }
            Ok(())
        });
        batch.await.unwrap();
    }
    tally.sum()
}

async fn unawaited_in_join_set(count: u64) -> u64 {
    let tally = SharedTally::default();
    for numbers in chunks(count, BATCH) {
        let tasks = JoinSet::from_iter(numbers.map(|number| tally.add::<YieldsOnce>(number)));
        tasks.join_all().await;
    }
    tally.sum()
}
