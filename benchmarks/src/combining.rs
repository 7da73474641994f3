//! Operators that combine, flatten and read ahead.

use std::collections::VecDeque;
use std::pin::pin;
use std::task::{Poll, ready};
use std::time::Duration;

use futures::stream::{self, BoxStream};
use futures::{Stream, StreamExt};
use futures_rx::{CombineLatest2, RxExt};
use tokio::sync::mpsc;
use tokio_stream::wrappers::{ReceiverStream, UnboundedReceiverStream};
use weirgate::{FlowExt, Overflow, Retry, RetryBudget, race_streams, retry_stream};

use crate::drive::chunks;
use crate::harness::Row;
use crate::jobs::{Job, Ready, YieldsOnce};
use crate::streams::{feed, numbers, sum, sum_by};

/// The length of an inner stream.
const RUN: u64 = 16;
const RX: &str = "futures-rx";
const CHANNEL: &str = "`spawn` + `mpsc`";
const BATCHED_CHANNEL: &str = "`spawn` + `mpsc`, `recv_many`";

pub fn rows() -> Vec<Row> {
    vec![
        with_latest_from(),
        combine_latest(),
        race(),
        switch_map(),
        map_latest::<Ready>(),
        map_latest::<YieldsOnce>(),
        exhaust_map(),
        retried(),
        prefetch::<Ready>(1),
        prefetch::<Ready>(16),
        prefetch::<Ready>(1024),
        prefetch::<YieldsOnce>(16),
        concat_map_eager(4),
        concat_map_eager(256),
    ]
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

fn run_from(first: u64) -> impl Stream<Item = u64> + Unpin {
    numbers(first..first + RUN)
}

/// Sends `flatten` the start of a run of `len`, reads the run from it, and repeats.
async fn in_runs<S>(count: u64, len: u64, flatten: fn(BoxStream<'static, u64>) -> S) -> u64
where
    S: Stream<Item = u64>,
{
    let (sender, receiver) = mpsc::unbounded_channel();
    let mut output = pin!(flatten(UnboundedReceiverStream::new(receiver).boxed()));
    let mut total = 0;
    for run in chunks(count, len) {
        sender.send(run.start).unwrap();
        for _ in run {
            total += output.next().await.unwrap();
        }
    }
    total
}

fn switch_map() -> Row {
    Row::new("`switch_map` from a channel, 16 ready items each", |n| {
        in_runs(n, RUN, |input| FlowExt::switch_map(input, run_from))
    })
    .peer(RX, |n| {
        in_runs(n, RUN, |input| RxExt::switch_map(input, run_from))
    })
}

fn map_latest<J: Job>() -> Row {
    let name = format!("`map_latest` from a channel, {}", J::NAME);
    Row::new(name, |n| in_runs(n, 1, |input| input.map_latest(J::start))).peer(RX, |n| {
        in_runs(n, 1, |input| {
            RxExt::switch_map(input, |number| stream::once(J::start(number)))
        })
    })
}

/// A connection that gives the numbers from `first` to `end`, but fails after 1,000 of them.
fn connection(first: u64, end: u64) -> impl Stream<Item = Result<u64, ()>> + Unpin {
    numbers(first..end).map(move |n| if n < first + 1000 { Ok(n) } else { Err(()) })
}

fn retried() -> Row {
    Row::new(
        "`retry_stream`, an error after every 1,000 ready items",
        |n| {
            let mut firsts = (0..).step_by(1000);
            let open = move || connection(firsts.next().unwrap(), n);
            let budget = RetryBudget::new(0.1, 10);
            let items = retry_stream(Retry::new([Duration::ZERO; 3], &budget), open);
            sum_by(items, Result::unwrap)
        },
    )
    .peer("`poll_fn`, with no budget", |n| {
        let (mut first, mut failures, mut items) = (0, 0, connection(0, n));
        let items = stream::poll_fn(move |cx| {
            loop {
                match ready!(items.poll_next_unpin(cx)) {
                    Some(Err(())) if failures < 3 => {
                        (first, failures) = (first + 1000, failures + 1);
                        items = connection(first, n);
                    }
                    item => {
                        failures = 0;
                        return Poll::Ready(item);
                    }
                }
            }
        });
        sum_by(items, Result::unwrap)
    })
}

fn exhaust_map() -> Row {
    Row::new("`exhaust_map` from a channel, 16 ready items each", |n| {
        in_runs(n, RUN, |input| input.exhaust_map(run_from))
    })
    .peer("`poll_fn`", |n| in_runs(n, RUN, exhaust_by_hand))
}

fn exhaust_by_hand(mut input: BoxStream<'static, u64>) -> impl Stream<Item = u64> {
    let mut inner = numbers(0..0);
    stream::poll_fn(move |cx| {
        loop {
            let polled = inner.poll_next_unpin(cx);
            if polled != Poll::Ready(None) {
                while let Poll::Ready(Some(_dropped)) = input.poll_next_unpin(cx) {}
                return polled;
            }
            match ready!(input.poll_next_unpin(cx)) {
                Some(first) => inner = numbers(first..first + RUN),
                None => return Poll::Ready(None),
            }
        }
    })
}

async fn one_by_one(receiver: mpsc::Receiver<u64>) -> u64 {
    sum(ReceiverStream::new(receiver)).await
}

/// Holds up to twice the channel's capacity.
async fn in_batches(mut receiver: mpsc::Receiver<u64>) -> u64 {
    let (mut total, mut batch) = (0, Vec::new());
    let most = receiver.max_capacity();
    while receiver.recv_many(&mut batch, most).await > 0 {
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
        let mut pages = chunks(count, length);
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
        sum(stream::iter(chunks(n, length)).concat_map_eager(LIMIT, BUFFER, numbers))
    })
    .peer(CHANNEL, move |n| with_channels(n, length, one_by_one))
    .peer(BATCHED_CHANNEL, move |n| {
        with_channels(n, length, in_batches)
    })
}
