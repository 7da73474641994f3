//! Operators that combine, flatten and read ahead.

use std::collections::VecDeque;
use std::future::ready;
use std::hint::black_box;
use std::ops::Range;
use std::pin::pin;

use futures::stream::{self, BoxStream};
use futures::{Stream, StreamExt};
use futures_rx::{CombineLatest2, RxExt};
use tokio::sync::mpsc;
use weirgate::{FlowExt, Overflow, race_streams};

use crate::harness::Row;
use crate::jobs::{Job, Ready, YieldsOnce};

const RX: &str = "futures-rx";
const CHANNEL: &str = "`spawn` + `mpsc`";
const BATCHED_CHANNEL: &str = "`spawn` + `mpsc`, `recv_many`";

pub fn rows() -> Vec<Row> {
    vec![
        with_latest_from(),
        combine_latest(),
        race(),
        switch_map(),
        prefetch::<Ready>(1),
        prefetch::<Ready>(16),
        prefetch::<Ready>(1024),
        prefetch::<YieldsOnce>(16),
        concat_map_eager(4),
        concat_map_eager(256),
    ]
}

fn numbers(range: Range<u64>) -> impl Stream<Item = u64> + Unpin {
    stream::iter(range).map(black_box)
}

fn sum(numbers: impl Stream<Item = u64>) -> impl Future<Output = u64> {
    numbers.fold(0, |sum, number| ready(sum + number))
}

/// A setting that has its first value, and could change.
fn setting() -> impl Stream<Item = u64> {
    let (sender, mut receiver) = mpsc::unbounded_channel();
    sender.send(0).unwrap();
    stream::poll_fn(move |cx| {
        let _open = &sender;
        receiver.poll_recv(cx)
    })
}

fn with_latest_from() -> Row {
    Row::new("`with_latest_from` a channel, ready items", |n| {
        sum(FlowExt::with_latest_from(numbers(0..n), setting()).map(|(a, b)| a + b))
    })
    .peer(RX, |n| {
        sum(RxExt::with_latest_from(numbers(0..n), setting()).map(|(a, b)| a + b))
    })
}

fn combine_latest() -> Row {
    Row::new("`combine_latest` with a channel, ready items", |n| {
        let pairs = numbers(0..n).combine_latest(setting());
        sum(pairs.take(n as usize).map(|(a, b)| a + b))
    })
    .peer(RX, |n| {
        let pairs = CombineLatest2::new(numbers(0..n), setting());
        sum(pairs.take(n as usize).map(|(a, b)| a + b))
    })
}

fn race() -> Row {
    Row::new("`race_streams`, ready items", |n| {
        sum(race_streams([numbers(0..n), numbers(0..n)]))
    })
    .peer(RX, |n| sum(numbers(0..n).race(numbers(0..n))))
}

fn switch_map() -> Row {
    const RUN: u64 = 16;
    async fn drive<S: Stream<Item = u64>>(
        count: u64,
        switch: fn(BoxStream<'static, u64>) -> S,
    ) -> u64 {
        let (sender, mut receiver) = mpsc::unbounded_channel();
        let mut output = pin!(switch(
            stream::poll_fn(move |cx| receiver.poll_recv(cx)).boxed()
        ));
        let mut total = 0;
        for first in (0..count).step_by(RUN as usize) {
            sender.send(first).unwrap();
            for _ in 0..RUN {
                total += output.next().await.unwrap();
            }
        }
        total
    }
    Row::new("`switch_map` from a channel, 16 ready items each", |n| {
        drive(n, |input| {
            FlowExt::switch_map(input, |first| numbers(first..first + RUN))
        })
    })
    .peer(RX, |n| {
        drive(n, |input| {
            RxExt::switch_map(input, |first| numbers(first..first + RUN))
        })
    })
}

fn feed(input: impl Stream<Item = u64> + Send + 'static, capacity: usize) -> mpsc::Receiver<u64> {
    let (sender, receiver) = mpsc::channel(capacity);
    tokio::spawn(async move {
        let mut input = pin!(input);
        while let Some(number) = input.next().await
            && sender.send(number).await.is_ok()
        {}
    });
    receiver
}

async fn one_by_one(mut receiver: mpsc::Receiver<u64>) -> u64 {
    sum(stream::poll_fn(|cx| receiver.poll_recv(cx))).await
}

/// Holds up to twice the channel's capacity.
async fn in_batches(mut receiver: mpsc::Receiver<u64>) -> u64 {
    let (mut total, mut batch) = (0, Vec::new());
    while receiver
        .recv_many(&mut batch, receiver.max_capacity())
        .await
        > 0
    {
        total += batch.drain(..).sum::<u64>();
    }
    total
}

fn prefetch<J: Job>(capacity: usize) -> Row {
    let input = |n| stream::iter(0..n).then(J::start);
    let name = format!("`prefetch`, capacity {capacity}, {}", J::NAME);
    Row::new(name, move |n| {
        sum(input(n).prefetch(capacity, Overflow::Wait))
    })
    .peer(CHANNEL, move |n| async move {
        one_by_one(feed(input(n), capacity)).await
    })
    .peer(BATCHED_CHANNEL, move |n| async move {
        in_batches(feed(input(n), capacity)).await
    })
}

fn concat_map_eager(length: u64) -> Row {
    const LIMIT: usize = 8;
    const BUFFER: usize = 16;
    async fn with_channels<F: Future<Output = u64>>(
        count: u64,
        length: u64,
        drain: fn(mpsc::Receiver<u64>) -> F,
    ) -> u64 {
        let mut pages = (0..count / length).map(|page| page * length..(page + 1) * length);
        let start = |page| feed(numbers(page), BUFFER);
        let mut open: VecDeque<_> = pages.by_ref().take(LIMIT).map(start).collect();
        let mut total = 0;
        while let Some(head) = open.pop_front() {
            total += drain(head).await;
            open.extend(pages.next().map(start));
        }
        total
    }
    let name = format!("`concat_map_eager`, limit 8, buffer 16, {length} ready items each");
    Row::new(name, move |n| {
        let page = move |page| numbers(page * length..(page + 1) * length);
        sum(stream::iter(0..n / length).concat_map_eager(LIMIT, BUFFER, page))
    })
    .peer(CHANNEL, move |n| with_channels(n, length, one_by_one))
    .peer(BATCHED_CHANNEL, move |n| {
        with_channels(n, length, in_batches)
    })
}
