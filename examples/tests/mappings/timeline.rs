//! Inputs and outputs with their times, in milliseconds of the paused clock.

use std::time::Duration;

use futures::{Stream, StreamExt, stream};
use tokio::time::{Instant, sleep, sleep_until};

pub const fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

/// Gives each item at its time after this call, and ends at `end`.
pub fn at<T, I>(items: I, end: u64) -> impl Stream<Item = T>
where
    I: IntoIterator<Item = (T, u64)>,
{
    let start = Instant::now();
    let items = items.into_iter().map(|(item, time)| (Some(item), time));
    stream::iter(items.chain([(None, end)])).filter_map(move |(item, time)| async move {
        if start.elapsed() < ms(time) {
            sleep_until(start + ms(time)).await;
        }
        item
    })
}

/// Gives `millis` after that long.
pub async fn after(millis: u64) -> u64 {
    sleep(ms(millis)).await;
    millis
}

pub async fn all<S: Stream>(stream: S) -> Vec<S::Item> {
    let items = tokio::time::timeout(Duration::from_secs(3600), stream.collect());
    items.await.expect("the stream did not end")
}

pub async fn timed<S: Stream>(stream: S) -> Vec<(S::Item, u128)> {
    let start = Instant::now();
    all(stream.map(|item| (item, start.elapsed().as_millis()))).await
}
