//! Calls through a named limiter, alone and in requests.

use tokio::task::JoinSet;
use tracing::{Instrument, Span, info_span};
use weirgate::{Rejected, context, scope, timeout};

use super::by_hand::{BY_HAND, ByHand};
use super::{CALLERS, LIMIT, REQUEST_ID, TIMEOUT, named_limiter};
use crate::drive::in_tasks;
use crate::harness::{BATCH, Row};
use crate::jobs::{Job, Ready, YieldsOnce};

const KEYS: u64 = 7;

pub fn rows() -> Vec<Row> {
    let contended = format!("as a service: `run`, {CALLERS} callers, limit {LIMIT}");
    let rows = [
        Row::new("as a service: `run`, idle, ready item", |n| {
            run::<Ready>(n, 1)
        })
        .peer(BY_HAND, |n| run_by_hand::<Ready>(n, 1)),
        Row::new(&contended, |n| run::<YieldsOnce>(n, CALLERS))
            .peer(BY_HAND, |n| run_by_hand::<YieldsOnce>(n, CALLERS)),
        Row::new(format!("{contended}, {KEYS} keys"), keyed)
            .peer("the same, with no fairness", |n| {
                run_by_hand::<YieldsOnce>(n, CALLERS)
            }),
        Row::new("as a service: a request of 3 spawned calls", spawned).peer("`JoinSet`", join_set),
        Row::new("as a service: a request of 3 forked calls", forked).peer("`join!`", joined),
        Row::new("as a service: a request of one `submit`", submitted).peer("`spawn`", one_spawn),
    ];
    // The same count for all, as the recorder keeps each sample until the next round.
    rows.map(|row| row.with_count(CALLERS * BATCH / 2)).into()
}

async fn run<J: Job>(count: u64, callers: u64) -> u64 {
    let limiter = named_limiter();
    in_tasks!(count, callers, |limiter, n| limiter
        .run(J::start(n))
        .await
        .unwrap())
}

async fn run_by_hand<J: Job>(count: u64, callers: u64) -> u64 {
    let limiter = ByHand::new();
    in_tasks!(count, callers, |limiter, n| limiter
        .run(J::start(n))
        .await
        .unwrap())
}

async fn keyed(count: u64) -> u64 {
    let limiter = named_limiter();
    in_tasks!(count, CALLERS, |limiter, n| {
        let request = limiter.request().key(n % KEYS);
        request.run(YieldsOnce::start(n)).await.unwrap()
    })
}

async fn request<F: Future>(id: u64, work: F) -> F::Output {
    let work = context::with_value(id, timeout(TIMEOUT, work));
    work.instrument(info_span!("request")).await.unwrap()
}

async fn request_by_hand<F: Future>(id: u64, work: F) -> F::Output {
    let work = REQUEST_ID.scope(id, tokio::time::timeout(TIMEOUT, work));
    work.instrument(info_span!("request")).await.unwrap()
}

/// What a spawned task needs to keep its request's span and value.
fn in_request<F: Future>(work: F) -> impl Future<Output = F::Output> {
    REQUEST_ID
        .scope(REQUEST_ID.get(), work)
        .instrument(Span::current())
}

async fn spawned(count: u64) -> u64 {
    let limiter = named_limiter();
    in_tasks!(count, CALLERS, |limiter, n| {
        let calls = scope(async |s| {
            let [a, b, c] = [n, 0, 0].map(|n| {
                let limiter = limiter.clone();
                s.spawn(async move { limiter.run(YieldsOnce::start(n)).await })
            });
            Ok::<_, Rejected>(a.await + b.await + c.await)
        });
        request(n, calls.into_future()).await.unwrap()
    })
}

async fn join_set(count: u64) -> u64 {
    let limiter = ByHand::new();
    in_tasks!(count, CALLERS, |limiter, n| {
        request_by_hand(n, async {
            let (mut calls, mut sum) = (JoinSet::new(), 0);
            for n in [n, 0, 0] {
                let limiter = limiter.clone();
                calls.spawn(in_request(async move {
                    limiter.run(YieldsOnce::start(n)).await
                }));
            }
            while let Some(result) = calls.join_next().await {
                sum += result.unwrap().unwrap();
            }
            sum
        })
        .await
    })
}

async fn forked(count: u64) -> u64 {
    let limiter = named_limiter();
    in_tasks!(count, CALLERS, |limiter, n| {
        let calls = scope(async |s| {
            let [a, b, c] = [n, 0, 0].map(|n| s.fork(limiter.run(YieldsOnce::start(n))));
            Ok::<_, Rejected>(a.await + b.await + c.await)
        });
        request(n, calls.into_future()).await.unwrap()
    })
}

async fn joined(count: u64) -> u64 {
    let limiter = ByHand::new();
    in_tasks!(count, CALLERS, |limiter, n| {
        request_by_hand(n, async {
            let call = |n| limiter.run(YieldsOnce::start(n));
            let (a, b, c) = tokio::join!(call(n), call(0), call(0));
            a.unwrap() + b.unwrap() + c.unwrap()
        })
        .await
    })
}

async fn submitted(count: u64) -> u64 {
    let limiter = named_limiter();
    in_tasks!(count, CALLERS, |limiter, n| {
        request(n, async {
            limiter.submit(YieldsOnce::start(n)).await.unwrap()
        })
        .await
    })
}

async fn one_spawn(count: u64) -> u64 {
    let limiter = ByHand::new();
    in_tasks!(count, CALLERS, |limiter, n| {
        request_by_hand(n, async {
            let limiter = limiter.clone();
            let call = in_request(async move { limiter.run(YieldsOnce::start(n)).await });
            // Stopped with its request, as a submitted job is.
            let task = tokio_util::task::AbortOnDropHandle::new(tokio::spawn(call));
            task.await.unwrap().unwrap()
        })
        .await
    })
}
