//! Stream operators that deal in time.

use std::future::ready;
use std::hint::black_box;
use std::time::Duration;

use futures::{StreamExt, stream};
use futures_rx::RxExt;
use tokio::time::sleep;
use weirgate::FlowExt;

use crate::harness::Row;
use crate::jobs::{Job, Ready, YieldsOnce};

const PERIOD: Duration = Duration::from_millis(5);
const BATCH_LEN: usize = 256;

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

fn over<J: Job>() -> [Row; 6] {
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
