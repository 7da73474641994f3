//! What is done with a task once it runs: cancelling it, combining it and sharing its value.

use std::future::pending;
use std::hint::black_box;

use futures::FutureExt;
use futures::future::{Shared, select_all, try_join};
use tokio::sync::{OnceCell, oneshot};
use tokio::task::JoinSet;
use tokio_util::task::AbortOnDropHandle;
use weirgate::{Deferred, TaskGroup, any, race, zip};

use crate::drive::each;
use crate::harness::Row;
use crate::jobs::{Job, Ready, YieldsOnce};

const SHARED: &str = "`spawn` + `Shared`";

pub fn rows() -> Vec<Row> {
    vec![
        Row::new("task: spawn, let start and `cancel`", cancel).peer("`abort` + await", abort),
        Row::new("task: `race` of 3, per race", race_of_three)
            .peer("`JoinSet` + `shutdown`", first_in_join_set),
        Row::new("task: `any` until 3 have ended, per 3", any_of_three)
            .peer("`spawn` + `select_all`", select_all_of_three),
        Row::new("task: `zip`, per pair", zipped).peer("`spawn` + `try_join`", joined),
        Row::new("task: `Deferred::new` and `get`", |n| each(n, deferred))
            .peer(SHARED, |n| each(n, shared)),
        computed(),
    ]
}

/// Tokio's nearest thing to a `Task`.
fn spawn(work: impl Future<Output = u64> + Send + 'static) -> AbortOnDropHandle<u64> {
    AbortOnDropHandle::new(tokio::spawn(work))
}

/// Work that never ends, and the number that it sends when it starts.
fn endless(number: u64) -> (impl Future<Output = u64>, oneshot::Receiver<u64>) {
    let (start, started) = oneshot::channel();
    let work = async move {
        start.send(number).unwrap();
        pending().await
    };
    (work, started)
}

async fn cancel(count: u64) -> u64 {
    let group = TaskGroup::new();
    each(count, async |n| {
        let (work, started) = endless(n);
        let task = group.spawn(work);
        let number = started.await.unwrap();
        assert!(task.cancel().await.is_none());
        number
    })
    .await
}

async fn abort(count: u64) -> u64 {
    each(count, async |n| {
        let (work, started) = endless(n);
        let task = spawn(work);
        let number = started.await.unwrap();
        task.abort();
        assert!(task.await.is_err());
        number
    })
    .await
}

async fn race_of_three(count: u64) -> u64 {
    let group = TaskGroup::new();
    each(count, async |n| {
        let tasks = [n; 3].map(|n| group.spawn(YieldsOnce::start(n)));
        race(tasks).await.unwrap()
    })
    .await
}

async fn first_in_join_set(count: u64) -> u64 {
    each(count, async |n| {
        let mut tasks = JoinSet::from_iter([n; 3].map(YieldsOnce::start));
        let first = tasks.join_next().await.unwrap().unwrap();
        tasks.shutdown().await;
        first
    })
    .await
}

/// Calls `$first` on what is left of three tasks, until nothing is.
macro_rules! until_all_end {
    ($count:expr, $spawn:expr, $first:expr) => {
        each($count, async |n| {
            let mut tasks = Vec::from([n, 0, 0].map(YieldsOnce::start).map($spawn));
            let mut sum = 0;
            while !tasks.is_empty() {
                let (outcome, others) = $first(tasks).await;
                sum += outcome.unwrap();
                tasks = others;
            }
            sum
        })
    };
}

async fn any_of_three(count: u64) -> u64 {
    let group = TaskGroup::new();
    let first = |tasks| any(tasks).map(|(_, outcome, others)| (outcome, others));
    until_all_end!(count, |work| group.spawn(work), first).await
}

async fn select_all_of_three(count: u64) -> u64 {
    let first = |tasks| select_all(tasks).map(|(outcome, _, others)| (outcome, others));
    until_all_end!(count, spawn, first).await
}

async fn zipped(count: u64) -> u64 {
    let group = TaskGroup::new();
    each(count, async |n| {
        let [a, b] = [n, 0].map(|n| group.spawn(YieldsOnce::start(n)));
        let (a, b) = zip(a, b).await.unwrap();
        a + b
    })
    .await
}

async fn joined(count: u64) -> u64 {
    each(count, async |n| {
        let [a, b] = [n, 0].map(|n| spawn(YieldsOnce::start(n)));
        let (a, b) = try_join(a, b).await.unwrap();
        a + b
    })
    .await
}

async fn deferred(number: u64) -> u64 {
    let value = Deferred::new(YieldsOnce::start(number));
    value.get().await.unwrap()
}

fn shared(number: u64) -> Shared<impl Future<Output = u64>> {
    let task = spawn(YieldsOnce::start(number));
    task.map(Result::unwrap).shared()
}

fn computed() -> Row {
    Row::new("task: `Deferred::get`, computed", async |count| {
        let zero = Deferred::new(Ready::start(0));
        each(count, async |n| zero.get().await.unwrap() + black_box(n)).await
    })
    .peer(SHARED, async |count| {
        let zero = shared(0);
        each(count, async |n| zero.clone().await + black_box(n)).await
    })
    .peer("`OnceCell`", async |count| {
        let zero = OnceCell::new();
        let get = || zero.get_or_init(|| Ready::start(0));
        each(count, async |n| get().await + black_box(n)).await
    })
}
