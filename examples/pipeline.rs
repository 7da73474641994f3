//! Gathers bursts of page views into batches, looks the batches up concurrently, and sends every
//! result to a fast and a slow reader.
//!
//! ```text
//! cargo run --example pipeline
//! ```

use std::time::Duration;

use anyhow::Result;
use futures::{Stream, StreamExt, TryStreamExt, stream};
use tokio::time::{Instant, sleep};
use weirgate::{FlowExt, Subject, Subscription};

const fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

/// Each batch that a reader got, and at which millisecond.
type Log = Vec<(String, u128)>;

async fn pipeline() -> Result<(Log, Log)> {
    // The slow reader loses nothing: once it is two batches behind, the pipeline waits for it.
    let batches = Subject::<String>::publish(2);
    // Subscribe first, since the feed starts as soon as there is one reader.
    let (screen, archive) = (batches.subscribe(), batches.subscribe());
    let feed = page_views()
        .debounce_batch(ms(50), 3)
        .max_wait(ms(200))
        .map_concurrent(4, look_up)
        .share(batches);

    let logs = tokio::join!(read(screen, ms(0)), read(archive, ms(300)));
    // If a stage panicked, this says why; the readers know only that the subject was abandoned.
    feed.await?;
    Ok((logs.0?, logs.1?))
}

/// Stands for a socket: the ids of users, in bursts.
fn page_views() -> impl Stream<Item = usize> {
    let gaps = [0, 10, 10, 10, 100, 10, 100];
    stream::iter(gaps).enumerate().then(async |(user, gap)| {
        sleep(ms(gap)).await;
        user
    })
}

/// Stands for one database query for a whole batch.
async fn look_up(users: Vec<usize>) -> String {
    const NAMES: [&str; 7] = ["Ada", "Bo", "Cy", "Di", "Ed", "Flo", "Gus"];
    sleep(ms(150)).await;
    let names: Vec<_> = users.into_iter().map(|user| NAMES[user]).collect();
    names.join(", ")
}

async fn read(mut batches: Subscription<String>, work: Duration) -> Result<Log> {
    let start = Instant::now();
    let mut log = Log::new();
    while let Some(batch) = batches.try_next().await? {
        log.push((batch, start.elapsed().as_millis()));
        sleep(work).await;
    }
    Ok(log)
}

#[tokio::main]
async fn main() -> Result<()> {
    let (screen, archive) = pipeline().await?;
    for (reader, log) in [("screen", screen), ("archive", archive)] {
        for (batch, millis) in log {
            println!("{reader:<8} {millis:>4} ms  {batch}");
        }
    }
    Ok(())
}

#[cfg(test)]
#[path = "tests/pipeline/deliveries.rs"]
mod deliveries;
