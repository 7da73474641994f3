//! Background tasks under a `TaskGroup`.

use backon::{ConstantBuilder, Retryable};
use futures::FutureExt;
use tokio_util::task::TaskTracker;
use weirgate::TaskGroup;

use crate::drive::{in_batches, in_chunks};
use crate::harness::{BATCH, NEVER, Row};
use crate::jobs::{Job, Timer, YieldsOnce, ok};
use crate::tally::SharedTally;

const TRACKER: &str = "`TaskTracker`";

pub fn rows() -> Vec<Row> {
    vec![
        awaited::<YieldsOnce>("batches of 1,024", BATCH),
        awaited::<YieldsOnce>("one at a time", 1),
        Row::new(
            "`TaskGroup::supervise`, batches of 300, no failure",
            supervised,
        )
        .peer("`TaskTracker` + backon", retried),
        awaited::<Timer>("10,000 at a time, item sleeps 1 to 4 ms", 10_000).with_count(50_000),
        Row::new(
            "`TaskGroup::spawn`, 1,024 detached, then `shutdown`",
            detached,
        )
        .peer(TRACKER, detached_in_tracker),
    ]
}

fn awaited<J: Job>(shape: &str, batch: u64) -> Row {
    Row::new(format!("`TaskGroup::spawn`, {shape}"), move |count| {
        let group = TaskGroup::new();
        in_batches(count, batch, move |n| group.spawn(J::start(n)))
    })
    .peer(TRACKER, move |count| {
        let tracker = TaskTracker::new();
        in_batches(count, batch, move |n| tracker.spawn(J::start(n)))
    })
}

async fn detached(count: u64) -> u64 {
    in_chunks(count, BATCH, async |numbers| {
        let (group, tally) = (TaskGroup::new(), SharedTally::default());
        for number in numbers {
            group.spawn(tally.add::<YieldsOnce>(number)).detach();
        }
        group.shutdown(NEVER).await;
        tally.sum()
    })
    .await
}

async fn detached_in_tracker(count: u64) -> u64 {
    in_chunks(count, BATCH, async |numbers| {
        let (tracker, tally) = (TaskTracker::new(), SharedTally::default());
        for number in numbers {
            tracker.spawn(tally.add::<YieldsOnce>(number));
        }
        tracker.close();
        tracker.wait().await;
        tally.sum()
    })
    .await
}

async fn supervised(count: u64) -> u64 {
    let group = TaskGroup::new();
    let start = |n| group.supervise("worker", [NEVER], move || ok::<YieldsOnce>(n));
    in_batches(count, 300, |n| start(n).map(Result::unwrap)).await
}

async fn retried(count: u64) -> u64 {
    let (tracker, delays) = (TaskTracker::new(), ConstantBuilder::new().with_delay(NEVER));
    let start = |n| tracker.spawn((move || ok::<YieldsOnce>(n)).retry(delays));
    in_batches(count, 300, |n| start(n).map(Result::unwrap)).await
}
