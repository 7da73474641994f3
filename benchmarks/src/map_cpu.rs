//! Stream items that are computed on other threads.

use std::hint::black_box;
use std::ops::Range;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use futures::{StreamExt, stream};
use rayon::prelude::*;
use tokio::sync::oneshot;
use tokio::task::spawn_blocking;
use weirgate::{FlowExt, Pool};

use crate::drive::in_chunks;
use crate::harness::{BATCH, Row};
use crate::streams::sum_by;

static POOL: LazyLock<Pool> = LazyLock::new(|| Pool::cpu(1024));

/// The steps of `churn` that this machine takes in a microsecond.
static STEPS_A_MICROSECOND: LazyLock<u64> = LazyLock::new(|| {
    const STEPS: u64 = 100_000;
    let times = (0..20).map(|seed| {
        let start = Instant::now();
        churn(seed, STEPS);
        start.elapsed()
    });
    let best: Duration = times.min().expect("there are times");
    STEPS * 1000 / best.as_nanos() as u64
});

/// A chain of steps that each need the last. Gives `number` back.
#[inline(never)]
fn churn(number: u64, steps: u64) -> u64 {
    let step = |x: u64, _| (x ^ (x >> 29)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    black_box((0..black_box(steps)).fold(black_box(number), step));
    number
}

/// An item of about `NANOS` of work, whose result is `WORDS` copies of its number.
#[derive(Clone, Copy)]
struct Item<const NANOS: u64, const WORDS: usize = 1>;

impl<const NANOS: u64, const WORDS: usize> Item<NANOS, WORDS> {
    fn compute(number: u64) -> [u64; WORDS] {
        [churn(number, *STEPS_A_MICROSECOND * NANOS / 1000); WORDS]
    }

    fn number(result: &[u64; WORDS]) -> u64 {
        black_box(result)[WORDS - 1]
    }

    async fn ours(items: Range<u64>) -> u64 {
        let results = stream::iter(items).map_cpu(&POOL, Self::compute);
        sum_by(results, |result| Self::number(&result.unwrap())).await
    }

    /// `len` items to a job, with enough jobs out to keep the cores busy.
    async fn in_rayon_chunks(items: Range<u64>, len: usize) -> u64 {
        let jobs = stream::iter(items).ready_chunks(len).map(|numbers| {
            let (sender, results) = oneshot::channel();
            rayon::spawn(move || {
                _ = sender.send(Vec::from_iter(numbers.into_iter().map(Self::compute)))
            });
            results
        });
        let results = jobs
            .buffered(8)
            .flat_map(|results| stream::iter(results.unwrap()));
        sum_by(results, |result| Self::number(&result)).await
    }

    async fn on_rayon(items: Range<u64>, width: usize) -> u64 {
        let jobs = stream::iter(items).map(|number| {
            let (sender, result) = oneshot::channel();
            rayon::spawn(move || _ = sender.send(Self::compute(number)));
            result
        });
        let results = jobs.buffered(width);
        sum_by(results, |result| Self::number(&result.unwrap())).await
    }

    async fn on_blocking(items: Range<u64>, width: usize) -> u64 {
        let jobs = stream::iter(items).map(|number| spawn_blocking(move || Self::compute(number)));
        let results = jobs.buffered(width);
        sum_by(results, |result| Self::number(&result.unwrap())).await
    }

    /// Keeps no order and hands no result on.
    async fn on_all_cores(items: Range<u64>) -> u64 {
        let numbers = items.into_par_iter();
        let sum = || numbers.map(|n| Self::number(&Self::compute(n))).sum();
        spawn_blocking(sum).await.unwrap()
    }

    /// The peers run with several sizes, since the best one differs from row to row.
    fn row(self, name: &str) -> Row {
        let rayon = |width| move |n| Self::on_rayon(0..n, width);
        let chunked = |len| move |n| Self::in_rayon_chunks(0..n, len);
        Row::new(format!("`map_cpu`, {name}"), |n| Self::ours(0..n))
            .peer("rayon + oneshot + `buffered(16)`", rayon(16))
            .peer("rayon in chunks of 32", chunked(32))
            .peer("rayon in chunks of 256", chunked(256))
            .peer("rayon in chunks of 2,048", chunked(2048))
            .reference("all cores' best, `par_iter`", |n| Self::on_all_cores(0..n))
    }
}

pub fn rows() -> Vec<Row> {
    vec![
        Item::<490>.row("490 ns items"),
        Item::<20>.row("20 ns items"),
        Item::<100_000>.row("100 µs items").with_count(BATCH),
        Item::<490, 128>.row("490 ns items, results of 1 KiB"),
        three_items(),
    ]
}

fn three_items() -> Row {
    type Small = Item<490>;
    Row::new("`map_cpu`, 3 items", |n| in_chunks(n, 3, Small::ours))
        .peer("rayon + oneshot + `buffered`", |n| {
            in_chunks(n, 3, |items| Small::on_rayon(items, 3))
        })
        .peer("`spawn_blocking` + `buffered`", |n| {
            in_chunks(n, 3, |items| Small::on_blocking(items, 3))
        })
}
