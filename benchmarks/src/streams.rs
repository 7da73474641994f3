//! The two ends of a stream that is being timed.

use std::future::{Ready, ready};
use std::hint::black_box;
use std::ops::Range;
use std::pin::pin;

use futures::{Stream, StreamExt, stream};
use tokio::sync::mpsc;

/// Hidden from the optimiser, which would otherwise turn a whole row into a formula.
pub fn numbers(range: Range<u64>) -> impl Stream<Item = u64> + Unpin {
    stream::iter(range).map(black_box)
}

/// Runs `input` on a task of its own, into a channel.
pub fn feed(
    input: impl Stream<Item = u64> + Send + 'static,
    capacity: usize,
) -> mpsc::Receiver<u64> {
    let (sender, receiver) = mpsc::channel(capacity);
    tokio::spawn(async move {
        let mut input = pin!(input);
        while let Some(number) = input.next().await {
            if sender.send(number).await.is_err() {
                break;
            }
        }
    });
    receiver
}

pub fn sum(numbers: impl Stream<Item = u64>) -> impl Future<Output = u64> {
    numbers.fold(0, add)
}

/// The step of a sum, for `FanOut::fold` too.
pub fn add(sum: u64, number: u64) -> Ready<u64> {
    ready(sum + number)
}

pub fn sum_by<S: Stream>(items: S, worth: impl Fn(S::Item) -> u64) -> impl Future<Output = u64> {
    items.fold(0, move |sum, item| ready(sum + worth(item)))
}
