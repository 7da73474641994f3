//! Rates, breakers and quotas for each key.

use std::convert::Infallible;
use std::num::NonZeroU32;
use std::sync::Arc;

use governor::{Quota, RateLimiter};
use recloser::{AsyncRecloser, Recloser};
use tokio::sync::Semaphore;
use weirgate::{Breaker, Limiter, LimiterBuilder, Rate};

use crate::drive::in_tasks;
use crate::harness::{BATCH, Row};
use crate::jobs::{Job, Ready, YieldsOnce, ok};
use crate::pair::{LIMIT, Pair, QUEUE};

const GOVERNOR: &str = "governor + two `Semaphore`s";
/// A rate that no row reaches.
const HIGH: u32 = 1_000_000_000;
const CROWD: u64 = 10 * BATCH;

pub fn rows() -> Vec<Row> {
    vec![
        Row::new("`run` with a rate, nobody waiting", |n| {
            rated::<Ready>(n, 1, HIGH)
        })
        .peer(GOVERNOR, |n| governed::<Ready>(n, 1, HIGH)),
        Row::new(
            "`try_run` with a rate and a breaker, nobody waiting",
            with_breaker,
        )
        .peer("those and recloser", with_recloser),
        Row::new(
            "`run` with a rate, 64 tasks, limit 8, item yields once",
            |n| rated::<YieldsOnce>(n, 64, HIGH),
        )
        .peer(GOVERNOR, |n| governed::<YieldsOnce>(n, 64, HIGH)),
        Row::new(
            "`run` with `key_rate`, a million keys, each used once",
            keyed,
        )
        .peer(GOVERNOR, governed_by_key)
        .with_count(976 * BATCH),
        Row::new("`acquire` with a `cost_rate`, then `set_cost`", costed)
            .peer(GOVERNOR, |n| governed::<Ready>(n, 1, HIGH)),
        Row::new(
            "`run` with `key_limit(2)`, 64 tasks on 7 keys, item yields once",
            capped,
        )
        .peer("a `Semaphore` for each key, and two more", capped_by_hand),
        // At an even pace of 100,000 a second, an item cannot take less than 10,000 ns.
        Row::new(
            "`run` with a rate of 100,000 a second, 10,240 waiters",
            |n| rated::<Ready>(n, CROWD, 100_000),
        )
        .peer(GOVERNOR, |n| governed::<Ready>(n, CROWD, 100_000))
        .with_count(2 * CROWD),
    ]
}

fn builder(tasks: u64) -> LimiterBuilder {
    Limiter::builder(LIMIT, QUEUE.max(tasks as usize))
}

/// The rate, and a burst that spaces out one that is reached.
fn rate_and_burst(per_second: u32) -> [u32; 2] {
    [per_second, if per_second == HIGH { HIGH } else { 200 }]
}

fn quota(per_second: u32) -> Quota {
    let [rate, burst] = rate_and_burst(per_second).map(|it| NonZeroU32::new(it).unwrap());
    Quota::per_second(rate).allow_burst(burst)
}

async fn rated<J: Job>(count: u64, tasks: u64, per_second: u32) -> u64 {
    let [rate, burst] = rate_and_burst(per_second).map(u64::from);
    let limiter = builder(tasks)
        .rate(Rate::per_second(rate).burst(burst))
        .build();
    in_tasks!(count, tasks, |limiter, n| limiter
        .run(J::start(n))
        .await
        .unwrap())
}

async fn governed<J: Job>(count: u64, tasks: u64, per_second: u32) -> u64 {
    let pair = Pair::new(LIMIT, QUEUE.max(tasks as usize));
    let both = Arc::new((RateLimiter::direct(quota(per_second)), pair));
    in_tasks!(count, tasks, |both, n| {
        both.0.until_ready().await;
        both.1.run(J::start(n)).await.unwrap()
    })
}

async fn with_breaker(count: u64) -> u64 {
    let limiter = builder(1)
        .rate(Rate::per_second(HIGH.into()))
        .breaker(Breaker::new())
        .build();
    in_tasks!(count, 1, |limiter, n| limiter
        .try_run(ok::<Ready>(n))
        .await
        .unwrap()
        .unwrap())
}

async fn with_recloser(count: u64) -> u64 {
    let breaker = AsyncRecloser::from(Recloser::custom().closed_len(20).build());
    let all = Arc::new((
        RateLimiter::direct(quota(HIGH)),
        Pair::new(LIMIT, QUEUE),
        breaker,
    ));
    in_tasks!(count, 1, |all, n| {
        all.0.until_ready().await;
        let call = all.2.call::<_, _, Infallible>(ok::<Ready>(n));
        all.1.run(call).await.unwrap().unwrap()
    })
}

async fn keyed(count: u64) -> u64 {
    let limiter = builder(1).key_rate(Rate::per_second(2)).build();
    in_tasks!(count, 1, |limiter, n| limiter
        .request()
        .key(n)
        .run(Ready::start(n))
        .await
        .unwrap())
}

async fn governed_by_key(count: u64) -> u64 {
    let both = Arc::new((RateLimiter::keyed(quota(2)), Pair::new(LIMIT, QUEUE)));
    in_tasks!(count, 1, |both, n| {
        both.0.until_key_ready(&n).await;
        both.1.run(Ready::start(n)).await.unwrap()
    })
}

async fn costed(count: u64) -> u64 {
    let limiter = builder(1).cost_rate(Rate::per_second(HIGH.into())).build();
    in_tasks!(count, 1, |limiter, n| {
        limiter
            .request()
            .cost(9)
            .acquire()
            .await
            .unwrap()
            .set_cost(5);
        n
    })
}

async fn capped(count: u64) -> u64 {
    let limiter = builder(64).key_limit(2).build();
    in_tasks!(count, 64, |limiter, n| limiter
        .request()
        .key(n % 7)
        .run(YieldsOnce::start(n))
        .await
        .unwrap())
}

async fn capped_by_hand(count: u64) -> u64 {
    let both = Arc::new(([(); 7].map(|()| Semaphore::new(2)), Pair::new(LIMIT, QUEUE)));
    in_tasks!(count, 64, |both, n| {
        let _of_key = both.0[n as usize % 7].acquire().await.unwrap();
        both.1.run(YieldsOnce::start(n)).await.unwrap()
    })
}
