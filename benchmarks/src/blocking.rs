//! A limit that plain threads wait for.

use std::hint::black_box;
use std::thread;

use futures::executor::block_on;
use tokio::task::spawn_blocking;
use weirgate::Limiter;

use crate::drive::chunks;
use crate::harness::Row;
use crate::pair::{Pair, QUEUE};

const LIMIT: usize = 2;

pub fn rows() -> Vec<Row> {
    vec![
        row("nobody waiting", 1, || ()),
        // Without the yield, a thread is seldom stopped with a permit, and so none waits.
        row("8 threads, limit 2, item yields", 8, thread::yield_now),
    ]
}

fn row(shape: &str, threads: u64, work: fn()) -> Row {
    Row::new(format!("`blocking_acquire`, {shape}"), move |n| {
        let limiter = Limiter::new(LIMIT, QUEUE);
        in_threads(n, threads, move || {
            let _permit = limiter.blocking_acquire().unwrap();
            work();
        })
    })
    .peer("two `Semaphore`s + `block_on`", move |n| {
        let pair = Pair::new(LIMIT, QUEUE);
        in_threads(n, threads, move || {
            block_on(pair.run(async { work() })).unwrap();
        })
    })
    .reference("async-lock, no queue bound or order", move |n| {
        let running = async_lock::Semaphore::new(LIMIT);
        in_threads(n, threads, move || {
            let _permit = running.acquire_blocking();
            work();
        })
    })
}

async fn in_threads(count: u64, threads: u64, call: impl Fn() + Send + Sync + 'static) -> u64 {
    let call = move |number| {
        call();
        black_box(number)
    };
    let sum = spawn_blocking(move || {
        thread::scope(|scope| {
            let sums: Vec<_> = chunks(count, count / threads)
                .map(|share| scope.spawn(|| share.map(&call).sum::<u64>()))
                .collect();
            sums.into_iter().map(|sum| sum.join().unwrap()).sum()
        })
    });
    sum.await.unwrap()
}
