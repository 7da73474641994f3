//! Many futures at once in the caller's task.

use std::num::NonZero;
use std::ops::Range;
use std::sync::Arc;

use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use futures_buffered::{BufferedStreamExt, BufferedTryStreamExt};
use futures_concurrency::prelude::ConcurrentStream;
use tokio_stream::wrappers::ReceiverStream;
use weirgate::{FlowExt, fan_out};

use crate::drive::in_chunks;
use crate::harness::Row;
use crate::jobs::{BySocket, ByTask, Job, Large, Ready, Timer, YieldNow, YieldsOnce, ok};
use crate::streams::{add, feed, numbers, sum};
use crate::tally::Tally;

const BUFFERED: &str = "futures-buffered";

pub fn rows() -> Vec<Row> {
    vec![
        unordered::<YieldsOnce>(16),
        unordered::<YieldsOnce>(1024),
        ordered::<YieldsOnce>(16),
        ordered::<YieldsOnce>(1024),
        ordered::<YieldsOnce>(20),
        ordered::<YieldsOnce>(900),
        ordered::<YieldsOnce>(1),
        ordered::<YieldsOnce>(10_000),
        ordered::<Ready>(16),
        ordered::<ByTask>(37),
        ordered::<BySocket>(37),
        unordered::<YieldNow>(16),
        unordered::<YieldNow>(1024),
        unordered::<Timer>(10_000).with_count(100_000),
        collect("3 items", 3),
        collect("1,024 items", 1024),
        collect("10 million items", 10_000_000).with_count(10_000_000),
        try_collect(),
        large_results(),
        from_channel(),
        by_weight(),
    ]
}

fn unordered<J: Job>(limit: usize) -> Row {
    let items = |count| stream::iter(0..count).map(J::start);
    Row::new(
        format!("`fan_out`, unordered, limit {limit}, {}", J::NAME),
        move |n| fan_out(0..n, limit, J::start).unordered().fold(0, add),
    )
    .peer(BUFFERED, move |n| sum(items(n).buffered_unordered(limit)))
    .peer("futures-concurrency", move |n| async move {
        let items = futures_concurrency::stream::StreamExt::co(stream::iter(0..n))
            .limit(NonZero::new(limit));
        let sum = Arc::new(Tally::default());
        let tally = sum.clone();
        // Its `for_each` cannot borrow inside a spawned task.
        let add = move |number| {
            let tally = tally.clone();
            async move { tally.add::<J>(number).await }
        };
        items.for_each(add).await;
        sum.sum()
    })
    .peer("futures", move |n| sum(items(n).buffer_unordered(limit)))
}

fn ordered<J: Job>(limit: usize) -> Row {
    let items = |count| stream::iter(0..count).map(J::start);
    Row::new(
        format!("`fan_out`, ordered, limit {limit}, {}", J::NAME),
        move |n| stream::iter(0..n).fan_out(limit, J::start).fold(0, add),
    )
    .peer(BUFFERED, move |n| sum(items(n).buffered_ordered(limit)))
    .peer("futures", move |n| sum(items(n).buffered(limit)))
}

/// Sums `collect` over `0..count`, in lists of `len`.
async fn in_lists<F>(count: u64, len: u64, collect: impl Fn(Range<u64>) -> F) -> u64
where
    F: Future<Output = Vec<u64>>,
{
    in_chunks(count, len, |list| {
        collect(list).map(|results| results.iter().sum())
    })
    .await
}

fn collect(shape: &str, len: u64) -> Row {
    let items = |list| stream::iter(list).map(YieldsOnce::start);
    let row = Row::new(
        format!("`fan_out`, `collect`, limit 16, {shape}"),
        move |n| {
            in_lists(n, len, |list| {
                fan_out(list, 16, YieldsOnce::start).collect()
            })
        },
    )
    .peer(BUFFERED, move |n| {
        in_lists(n, len, move |list| {
            items(list).buffered_ordered(16).collect()
        })
    })
    .peer("futures", move |n| {
        in_lists(n, len, move |list| items(list).buffered(16).collect())
    });
    if len > 16 {
        return row;
    }
    row.peer("`join_all`", move |n| {
        in_lists(n, len, |list| {
            futures::future::join_all(list.map(YieldsOnce::start))
        })
    })
}

fn try_collect() -> Row {
    let items = |list| stream::iter(list).map(|number| Ok(ok::<YieldsOnce>(number)));
    Row::new("`fan_out`, `try_collect`, limit 16, 100 items", |n| {
        in_lists(n, 100, async |list| {
            fan_out(list, 16, ok::<YieldsOnce>)
                .try_collect()
                .await
                .unwrap()
        })
    })
    .peer(BUFFERED, move |n| {
        in_lists(n, 100, move |list| async move {
            items(list)
                .try_buffered_ordered(16)
                .try_collect()
                .await
                .unwrap()
        })
    })
    .peer("futures", move |n| {
        in_lists(n, 100, move |list| async move {
            items(list).try_buffered(16).try_collect().await.unwrap()
        })
    })
}

fn large_results() -> Row {
    let items = |count| stream::iter(0..count).map(Large::start);
    let add = |sum, large: Large| add(sum, large.number());
    Row::new("`fan_out`, ordered, limit 16, results of 1 KiB", move |n| {
        fan_out(0..n, 16, Large::start).fold(0, add)
    })
    .peer(BUFFERED, move |n| {
        items(n).buffered_ordered(16).fold(0, add)
    })
    .peer("futures", move |n| items(n).buffered(16).fold(0, add))
}

fn from_channel() -> Row {
    let input = |count| ReceiverStream::new(feed(numbers(0..count), 256));
    let items = move |count| input(count).map(YieldsOnce::start);
    Row::new(
        "`fan_out` of a channel, limit 16, item yields once",
        move |n| async move { input(n).fan_out(16, YieldsOnce::start).fold(0, add).await },
    )
    .peer(BUFFERED, move |n| async move {
        sum(items(n).buffered_ordered(16)).await
    })
    .peer("futures", move |n| async move {
        sum(items(n).buffered(16)).await
    })
}

fn by_weight() -> Row {
    const MAX: usize = 64;
    fn weight(number: &u64) -> usize {
        (number % 16) as usize
    }
    Row::new("`fan_out`, `window_by`, limit 16, about 8 fit", |n| {
        fan_out(0..n, 16, YieldsOnce::start)
            .window_by(MAX, weight)
            .fold(0, add)
    })
    .peer("futures-buffered + a `Semaphore` in input order", |n| {
        let room = Arc::new(tokio::sync::Semaphore::new(MAX));
        let items = stream::iter(0..n).then(move |number| {
            let permit = room.clone().acquire_many_owned(weight(&number) as u32);
            permit.map(move |permit| YieldsOnce::start(number).map(|result| (result, permit)))
        });
        sum(items.buffered_ordered(16).map(|(result, _permit)| result))
    })
}
