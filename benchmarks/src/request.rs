//! Calls with terms of their own: a key, a priority or a weight.

use weirgate::{Limiter, Priority, Request};

use crate::drive::in_tasks;
use crate::harness::Row;
use crate::jobs::{Job, YieldsOnce};
use crate::pair::{LIMIT, PAIR, Pair, QUEUE, TASKS, pair};

const PRIORITIES: [Priority; 3] = [Priority::High, Priority::Normal, Priority::Low];

pub fn rows() -> Vec<Row> {
    let in_arrival_order = |n| pair::<YieldsOnce>(n, TASKS);
    vec![
        row("8 keys", |request, n| request.key(n % 8)).reference(PAIR, in_arrival_order),
        row("a new key each", |request, n| request.key(n)).reference(PAIR, in_arrival_order),
        row("3 priorities", |request, n| {
            request.priority(PRIORITIES[n as usize % 3])
        })
        .reference(PAIR, in_arrival_order),
        row("weights 1 to 4", |request, n| {
            request.weight(weight(n) as usize)
        })
        .peer("two `Semaphore`s, `acquire_many`", acquire_many),
    ]
}

fn weight(number: u64) -> u32 {
    1 + (number % 4) as u32
}

fn row(terms: &str, set: impl Fn(Request, u64) -> Request + Copy + Send + 'static) -> Row {
    let name = format!("`request`, {terms}, 64 tasks, limit 8, item yields once");
    Row::new(name, move |count| async move {
        let limiter = Limiter::new(LIMIT, QUEUE);
        in_tasks!(count, TASKS, |limiter, n| {
            let request = set(limiter.request(), n);
            request.run(YieldsOnce::start(n)).await.unwrap()
        })
    })
}

async fn acquire_many(count: u64) -> u64 {
    let pair = Pair::new(LIMIT, QUEUE);
    in_tasks!(count, TASKS, |pair, n| {
        let _place = pair.admitted.try_acquire().unwrap();
        let _permits = pair.running.acquire_many(weight(n)).await.unwrap();
        YieldsOnce::start(n).await
    })
}
