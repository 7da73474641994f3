//! Stream operators that deal in time.

use std::future::ready;
use std::hint::black_box;
use std::mem;
use std::pin::pin;
use std::task::Poll;
use std::time::Duration;

use futures::{Stream, StreamExt, stream};
use futures_rx::RxExt;
use tokio::time::{Instant, interval_at, sleep};
use weirgate::FlowExt;

use crate::harness::Row;
use crate::jobs::{Job, Ready, YieldsOnce};

const PERIOD: Duration = Duration::from_millis(5);
const BATCH_LEN: usize = 256;
const BATCH_WEIGHT: usize = 1000;

/// A contender that drains `$output`. It sums the input, since the operators drop items.
macro_rules! drain {
    (|$input:ident| $output:expr) => {
        |count| async move {
            let mut sum = 0;
            let $input = stream::iter(0..count).then(J::start);
            let $input = $input.inspect(|number| sum += black_box(*number));
            $output
                .for_each(|output| ready(_ = black_box(output)))
                .await;
            sum
        }
    };
}

pub fn rows() -> Vec<Row> {
    [over::<Ready>(), over::<YieldsOnce>()]
        .into_iter()
        .flatten()
        .collect()
}

fn over<J: Job>() -> [Row; 9] {
    let name = |operator| format!("timing: `{operator}`, {}", J::NAME);
    [
        Row::new(
            name("debounce"),
            drain!(|input| FlowExt::debounce(input, PERIOD)),
        )
        .peer(
            "futures-rx",
            drain!(|input| RxExt::debounce(input, |_| sleep(PERIOD))),
        ),
        Row::new(
            name("debounce_batch"),
            drain!(|input| input
                .debounce_batch(Duration::MAX, BATCH_LEN)
                .max_wait(PERIOD)),
        )
        .peer(
            "tokio-stream `chunks_timeout`",
            drain!(|input| tokio_stream::StreamExt::chunks_timeout(input, BATCH_LEN, PERIOD)),
        ),
        Row::new(
            name("batch"),
            drain!(|input| input.batch(BATCH_LEN, PERIOD)),
        )
        .peer(
            "tokio-stream `chunks_timeout`",
            drain!(|input| tokio_stream::StreamExt::chunks_timeout(input, BATCH_LEN, PERIOD)),
        ),
        Row::new(
            name("batch.max_weight"),
            drain!(|input| input
                .batch(BATCH_LEN, PERIOD)
                .max_weight(BATCH_WEIGHT, weight)),
        )
        .peer(
            "`poll_fn` + `Sleep`",
            drain!(|input| batch_by_hand(pin!(input))),
        ),
        Row::new(
            name("sample"),
            drain!(|input| FlowExt::sample(input, PERIOD)),
        )
        .peer(
            "`poll_fn` + `Interval`",
            drain!(|input| sample_by_hand(pin!(input))),
        ),
        Row::new(
            name("throttle_leading"),
            drain!(|input| input.throttle_leading(PERIOD)),
        )
        .peer(
            "futures-rx",
            drain!(|input| input.throttle(|_| sleep(PERIOD))),
        ),
        Row::new(
            name("throttle_trailing"),
            drain!(|input| FlowExt::throttle_trailing(input, PERIOD)),
        )
        .peer(
            "futures-rx",
            drain!(|input| RxExt::throttle_trailing(input, |_| sleep(PERIOD))),
        ),
        Row::new(
            name("throttle_both"),
            drain!(|input| input.throttle_both(PERIOD)),
        )
        .peer(
            "futures-rx",
            drain!(|input| input.throttle_all(|_| sleep(PERIOD))),
        ),
        Row::new(
            name("idle_timeout"),
            drain!(|input| input.idle_timeout(PERIOD * 1000)),
        )
        .peer(
            "tokio-stream `timeout`",
            drain!(|input| tokio_stream::StreamExt::timeout(input, PERIOD * 1000)),
        ),
    ]
}

fn weight(number: &u64) -> usize {
    (number % 16) as usize
}

/// Looks at its timer only when the input has nothing, as `chunks_timeout` does.
fn batch_by_hand(input: impl Stream<Item = u64> + Unpin) -> impl Stream<Item = Vec<u64>> {
    let (mut input, mut timer) = (input.fuse(), Box::pin(sleep(PERIOD)));
    let (mut batch, mut total) = (Vec::new(), 0);
    stream::poll_fn(move |cx| {
        loop {
            let number = match input.poll_next_unpin(cx) {
                Poll::Ready(Some(number)) => number,
                polled if batch.is_empty() => return polled.map(|_| None),
                Poll::Pending if timer.as_mut().poll(cx).is_pending() => return Poll::Pending,
                _ => {
                    total = 0;
                    return Poll::Ready(Some(mem::take(&mut batch)));
                }
            };
            let is_full = batch.len() == BATCH_LEN || total + weight(&number) > BATCH_WEIGHT;
            let full = is_full.then(|| mem::replace(&mut batch, Vec::with_capacity(BATCH_LEN)));
            if batch.is_empty() {
                total = 0;
                timer.as_mut().reset(Instant::now() + PERIOD);
            }
            total += weight(&number);
            batch.push(number);
            if is_full {
                return Poll::Ready(full);
            }
        }
    })
}

/// Looks at its clock once in 32 ready items. futures-rx's `sample` yields after every item.
fn sample_by_hand(mut input: impl Stream<Item = u64> + Unpin) -> impl Stream<Item = u64> {
    let (mut ticks, mut newest) = (interval_at(Instant::now() + PERIOD, PERIOD), None);
    stream::poll_fn(move |cx| {
        loop {
            while ticks.poll_tick(cx).is_ready() {
                if newest.is_some() {
                    return Poll::Ready(newest.take());
                }
            }
            for _ in 0..32 {
                newest = std::task::ready!(input.poll_next_unpin(cx));
                if newest.is_none() {
                    return Poll::Ready(None);
                }
            }
        }
    })
}
