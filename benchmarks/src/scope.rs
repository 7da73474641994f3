//! Scopes, and the other owners of tasks.

use std::convert::Infallible;
use std::time::Duration;

use futures::future::BoxFuture;
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use tokio::task::JoinSet;
use tokio_util::task::TaskTracker;
use weirgate::{TaskGroup, first_success, scope, supervised};

use crate::harness::{BATCH, Row};
use crate::jobs::{Job, Ready, YieldNow, YieldsOnce};
use crate::tally::Tally;

const LIMIT: usize = 16;
const MINUTE: Duration = Duration::from_secs(60);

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
        Row::new("`TaskGroup::spawn`, batches of 1,024", group).peer("`TaskTracker`", tracker),
        timeout::<Ready>(),
        timeout::<YieldsOnce>(),
    ]
}

async fn ok<J: Job>(number: u64) -> Result<u64, Infallible> {
    Ok(J::start(number).await)
}

/// Sums `call` over `0..count`, one at a time.
async fn each<F: Future<Output = u64>>(count: u64, call: impl Fn(u64) -> F) -> u64 {
    let mut sum = 0;
    for number in 0..count {
        sum += call(number).await;
    }
    sum
}

fn three_forks<J: Job>() -> Row {
    let forks = async |n| {
        let sum = scope(async |s| {
            let (a, b, c) = (s.fork(ok::<J>(n)), s.fork(ok::<J>(0)), s.fork(ok::<J>(0)));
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
    .peer("`JoinSet`", three_in_join_set::<J>)
    .reference("bare `join!`", move |n| each(n, join))
}

async fn three_spawns<J: Job>(count: u64) -> u64 {
    each(count, async |n| {
        let sum = scope(async |s| {
            let (a, b, c) = (
                s.spawn(ok::<J>(n)),
                s.spawn(ok::<J>(0)),
                s.spawn(ok::<J>(0)),
            );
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
    let name = format!("`scope.limit(16)`, `spawn`, {shape}, {}", J::NAME);
    Row::new(name, move |n| spawn_limited::<J>(n, awaits_ready)).peer("`JoinSet`", join_set::<J>)
}

async fn spawn_limited<J: Job>(count: u64, awaits_ready: bool) -> u64 {
    let mut sum = 0;
    for first in (0..count).step_by(BATCH as usize) {
        let batch = scope(async |s| {
            let mut children = Vec::with_capacity(BATCH as usize);
            for number in first..first + BATCH {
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
        for first in (0..count).step_by(BATCH as usize) {
            let batch = scope(async |s| {
                for number in first..first + BATCH {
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
        for first in (0..count).step_by(BATCH as usize) {
            let batch = (first..first + BATCH).map(|number| tally.add::<J>(number).boxed());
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
        let first = first_success(async |s| (0..3).for_each(|_| _ = s.fork(ok::<YieldsOnce>(n))));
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
    each(count / BATCH, async |batch| {
        let numbers = batch * BATCH..(batch + 1) * BATCH;
        let outcomes = supervised(async |s| numbers.for_each(|n| _ = s.fork(ok::<YieldsOnce>(n))));
        outcomes
            .await
            .into_iter()
            .filter_map(|outcome| outcome.ok())
            .sum()
    })
    .await
}

async fn join_all(count: u64) -> u64 {
    each(count / BATCH, async |batch| {
        let all = (batch * BATCH..(batch + 1) * BATCH).map(|n| YieldsOnce::start(n).boxed());
        futures::future::join_all(all).await.into_iter().sum()
    })
    .await
}

async fn group(count: u64) -> u64 {
    let group = TaskGroup::new();
    crate::submit::sum_in_batches(count, BATCH, |n| group.spawn(YieldsOnce::start(n))).await
}

async fn tracker(count: u64) -> u64 {
    let tracker = TaskTracker::new();
    crate::submit::sum_in_batches(count, BATCH, |n| tracker.spawn(YieldsOnce::start(n))).await
}

fn timeout<J: Job>() -> Row {
    let ours = async |n| weirgate::timeout(MINUTE, J::start(n)).await.unwrap();
    let tokios = async |n| tokio::time::timeout(MINUTE, J::start(n)).await.unwrap();
    Row::new(format!("`timeout`, {}", J::NAME), move |n| each(n, ours))
        .peer("Tokio's", move |n| each(n, tokios))
}
