//! Work that runs in the caller's task: `run`, `try_run` and the `acquire` calls.

use std::hint::black_box;
use std::sync::Arc;

use tokio::sync::Semaphore;
use tokio::task::yield_now;
use tokio::time::timeout;
use tower::{Service, ServiceBuilder, ServiceExt};
use weirgate::Limiter;

use crate::drive::in_tasks;
use crate::harness::{NEVER, Row};
use crate::jobs::{BySocket, ByTask, Job, Ready, Timer, YieldNow, YieldsOnce, ok};
use crate::pair::{LIMIT, PAIR, Pair, QUEUE, TASKS, pair};

pub fn rows() -> Vec<Row> {
    vec![
        Row::new("`run`, nobody waiting, ready item", |n| {
            run::<Ready>(n, 1, limiter())
        })
        .peer(PAIR, |n| pair::<Ready>(n, 1))
        .reference("async-lock, no queue bound", |n| async_lock::<Ready>(n, 1)),
        contended::<YieldsOnce>(),
        contended::<YieldNow>(),
        contended::<ByTask>(),
        contended::<BySocket>(),
        contended::<Timer>().with_count(192),
        Row::new(
            "`run` with `wait_for_room`, 64 tasks, limit 8, item yields once",
            with_room,
        )
        .peer("`Semaphore`", one_semaphore),
        with_max_wait::<YieldsOnce>(),
        with_max_wait::<YieldNow>(),
        adaptive::<Ready>("nobody waiting", 1),
        adaptive::<YieldsOnce>("64 tasks, limit 4 to 16", TASKS),
        Row::new("`try_run`, nobody waiting, ready item", try_run)
            .peer(PAIR, |n| pair::<Ready>(n, 1)),
        Row::new("`acquire`, nobody waiting, ready item", |n| {
            acquire::<Ready>(n, 1)
        })
        .peer(PAIR, |n| pair_owned::<Ready>(n, 1)),
        Row::new("`acquire`, 64 tasks, limit 8, item yields once", |n| {
            acquire::<YieldsOnce>(n, TASKS)
        })
        .peer(PAIR, |n| pair_owned::<YieldsOnce>(n, TASKS)),
        Row::new("`try_acquire`, nobody waiting", try_acquire)
            .peer("`Semaphore`", try_acquire_owned)
            .peer("async-lock", try_acquire_arc),
        Row::new("`run`, refused when full", refused).peer(PAIR, pair_refused),
    ]
}

fn contended<J: Job>() -> Row {
    let name = format!("`run`, 64 tasks, limit 8, {}", J::NAME);
    Row::new(name, |n| run::<J>(n, TASKS, limiter()))
        .peer(PAIR, |n| pair::<J>(n, TASKS))
        .peer("tower shed + buffer + limit", tower_stack::<J>)
        .reference("async-lock, no queue bound", |n| async_lock::<J>(n, TASKS))
}

fn with_max_wait<J: Job>() -> Row {
    let name = format!("`run` with `max_wait`, 64 tasks, limit 8, {}", J::NAME);
    let limiter = || Limiter::builder(LIMIT, QUEUE).max_wait(NEVER).build();
    Row::new(name, move |n| run::<J>(n, TASKS, limiter()))
        .peer("two `Semaphore`s + `timeout`", pair_with_timeout::<J>)
}

fn adaptive<J: Job>(shape: &str, tasks: u64) -> Row {
    let name = format!("`run`, adaptive, {shape}, {}", J::NAME);
    let limiter = || Limiter::builder(LIMIT, QUEUE).adaptive(4..=16).build();
    Row::new(name, move |n| run::<J>(n, tasks, limiter()))
        .reference("two `Semaphore`s, fixed limit", move |n| {
            pair::<J>(n, tasks)
        })
}

fn limiter() -> Limiter {
    Limiter::new(LIMIT, QUEUE)
}

async fn run<J: Job>(count: u64, tasks: u64, limiter: Limiter) -> u64 {
    in_tasks!(count, tasks, |limiter, n| {
        limiter.run(J::start(n)).await.unwrap()
    })
}

async fn try_run(count: u64) -> u64 {
    let limiter = limiter();
    in_tasks!(count, 1, |limiter, n| {
        limiter.try_run(ok::<Ready>(n)).await.unwrap().unwrap()
    })
}

async fn acquire<J: Job>(count: u64, tasks: u64) -> u64 {
    let limiter = limiter();
    in_tasks!(count, tasks, |limiter, n| {
        let _permit = limiter.acquire().await.unwrap();
        J::start(n).await
    })
}

async fn try_acquire(count: u64) -> u64 {
    let limiter = limiter();
    sum_holding(count, || limiter.try_acquire().unwrap())
}

async fn refused(count: u64) -> u64 {
    let limiter = Limiter::new(1, 0);
    let _only_permit = limiter.try_acquire().unwrap();
    in_tasks!(count, 1, |limiter, n| {
        limiter.run(Ready::start(0)).await.unwrap_or(n)
    })
}

/// Takes owned permits, because ours are `'static` too.
async fn pair_owned<J: Job>(count: u64, tasks: u64) -> u64 {
    let pair = Pair::new(LIMIT, QUEUE);
    in_tasks!(count, tasks, |pair, n| {
        let _place = pair.admitted.clone().try_acquire_owned().unwrap();
        let _permit = pair.running.clone().acquire_owned().await.unwrap();
        J::start(n).await
    })
}

async fn pair_with_timeout<J: Job>(count: u64) -> u64 {
    let pair = Pair::new(LIMIT, QUEUE);
    in_tasks!(count, TASKS, |pair, n| {
        let _place = pair.admitted.try_acquire().unwrap();
        let _permit = timeout(NEVER, pair.running.acquire())
            .await
            .unwrap()
            .unwrap();
        J::start(n).await
    })
}

async fn pair_refused(count: u64) -> u64 {
    let pair = Pair::new(1, 0);
    let _only_place = pair.admitted.try_acquire().unwrap();
    in_tasks!(count, 1, |pair, n| {
        pair.run(Ready::start(0)).await.unwrap_or(n)
    })
}

async fn tower_stack<J: Job>(count: u64) -> u64 {
    let stack = ServiceBuilder::new()
        .load_shed()
        .buffer(QUEUE)
        .concurrency_limit(LIMIT)
        .service_fn(ok::<J>);
    in_tasks!(count, TASKS, |stack, n| loop {
        match stack.ready().await.unwrap().call(n).await {
            Ok(number) => break number,
            // The stack also sheds when the task's cooperative budget is spent.
            Err(_) => yield_now().await,
        }
    })
}

async fn async_lock<J: Job>(count: u64, tasks: u64) -> u64 {
    let running = Arc::new(async_lock::Semaphore::new(LIMIT));
    in_tasks!(count, tasks, |running, n| {
        let _permit = running.acquire().await;
        J::start(n).await
    })
}

async fn try_acquire_owned(count: u64) -> u64 {
    let running = Arc::new(Semaphore::new(LIMIT));
    sum_holding(count, || running.clone().try_acquire_owned().unwrap())
}

async fn try_acquire_arc(count: u64) -> u64 {
    let running = Arc::new(async_lock::Semaphore::new(LIMIT));
    sum_holding(count, || running.try_acquire_arc().unwrap())
}

fn sum_holding<Permit>(count: u64, acquire: impl Fn() -> Permit) -> u64 {
    let with_permit = |number| {
        let _permit = acquire();
        black_box(number)
    };
    (0..count).map(with_permit).sum()
}

async fn with_room(count: u64) -> u64 {
    let limiter = Limiter::new(LIMIT, 0);
    in_tasks!(count, TASKS, |limiter, n| {
        let request = limiter.request().wait_for_room();
        request.run(YieldsOnce::start(n)).await.unwrap()
    })
}

async fn one_semaphore(count: u64) -> u64 {
    let slots = Arc::new(Semaphore::new(LIMIT));
    in_tasks!(count, TASKS, |slots, n| {
        let _permit = slots.acquire().await.unwrap();
        YieldsOnce::start(n).await
    })
}
