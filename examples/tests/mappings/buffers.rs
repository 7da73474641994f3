//! What a slow consumer gets through each kind of buffer.

use futures::StreamExt;
use weirgate::{FlowExt, Overflow};

use crate::timeline::{after, all, at};

/// An item comes every 100 ms, and the consumer spends 330 on each.
async fn read_slowly(capacity: usize, overflow: Overflow) -> Vec<u64> {
    let input = at((1..=6).map(|n| (n, n * 100)), 600);
    all(input.prefetch(capacity, overflow).then(async |n| {
        after(330).await;
        n
    }))
    .await
}

#[tokio::test(start_paused = true)]
async fn buffer_loses_nothing() {
    assert_eq!(read_slowly(2, Overflow::Wait).await, [1, 2, 3, 4, 5, 6]);
}

#[tokio::test(start_paused = true)]
async fn buffer_with_drop_latest_keeps_the_oldest() {
    assert_eq!(read_slowly(2, Overflow::DropNewest).await, [1, 2, 3, 5]);
}

#[tokio::test(start_paused = true)]
async fn conflate_keeps_the_newest() {
    assert_eq!(read_slowly(1, Overflow::DropOldest).await, [1, 4, 6]);
}

#[tokio::test(start_paused = true)]
async fn on_backpressure_drop_keeps_nothing_for_a_busy_consumer() {
    assert_eq!(read_slowly(0, Overflow::DropNewest).await, [1, 5]);
}
