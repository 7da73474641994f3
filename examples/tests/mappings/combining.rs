//! Several streams.

use futures::stream::{self, BoxStream, StreamExt};
use weirgate::{FlowExt, race_streams};

use crate::timeline::{after, all, at, timed};

fn odd() -> BoxStream<'static, u64> {
    at([(1, 10), (3, 40)], 40).boxed()
}

fn even() -> BoxStream<'static, u64> {
    at([(2, 20), (4, 50)], 50).boxed()
}

/// Its second item comes after the next item of `odd`.
fn inner(n: u64) -> BoxStream<'static, u64> {
    at([(n * 10, 5), (n * 10 + 1, 50)], 50).boxed()
}

#[tokio::test(start_paused = true)]
async fn merge_interleaves_by_time() {
    assert_eq!(all(stream::select(odd(), even())).await, [1, 2, 3, 4]);
    assert_eq!(all(stream::select_all([odd(), even()])).await, [1, 2, 3, 4]);
}

#[tokio::test(start_paused = true)]
async fn concat_reads_one_after_the_other() {
    assert_eq!(all(odd().chain(even())).await, [1, 3, 2, 4]);
}

#[tokio::test(start_paused = true)]
async fn zip_pairs_by_position() {
    assert_eq!(all(odd().zip(even())).await, [(1, 2), (3, 4)]);
}

#[tokio::test(start_paused = true)]
async fn combine_follows_both_streams() {
    assert_eq!(
        all(odd().combine_latest(even())).await,
        [(1, 2), (3, 2), (3, 4)]
    );
}

#[tokio::test(start_paused = true)]
async fn with_latest_from_follows_the_first_stream() {
    assert_eq!(all(odd().with_latest_from(even())).await, [(3, 2)]);
}

#[tokio::test(start_paused = true)]
async fn amb_keeps_the_stream_that_speaks_first() {
    assert_eq!(all(race_streams([even(), odd()])).await, [1, 3]);
}

#[tokio::test(start_paused = true)]
async fn flat_map_concat_starts_a_stream_after_the_one_before() {
    assert_eq!(
        timed(odd().flat_map(inner)).await,
        [(10, 15), (11, 60), (30, 65), (31, 110)]
    );
}

#[tokio::test(start_paused = true)]
async fn concat_map_eager_starts_early_and_keeps_the_order() {
    assert_eq!(
        timed(odd().concat_map_eager(2, 2, inner)).await,
        [(10, 15), (11, 60), (30, 60), (31, 90)]
    );
}

#[tokio::test(start_paused = true)]
async fn flat_map_merge_gives_items_as_they_come() {
    assert_eq!(
        all(odd().flat_map_unordered(2, inner)).await,
        [10, 30, 11, 31]
    );
    assert_eq!(
        all(stream::iter([30, 10]).map_concurrent(2, after).unordered()).await,
        [10, 30]
    );
}

#[tokio::test(start_paused = true)]
async fn flat_map_latest_drops_the_older_stream() {
    assert_eq!(all(odd().switch_map(inner)).await, [10, 30, 31]);
}

#[tokio::test(start_paused = true)]
async fn map_latest_drops_the_older_call() {
    let input = at([(100, 0), (20, 50), (30, 200)], 200);
    assert_eq!(timed(input.map_latest(after)).await, [(20, 70), (30, 230)]);
}

#[tokio::test(start_paused = true)]
async fn flat_map_first_drops_input_while_a_stream_runs() {
    assert_eq!(all(odd().exhaust_map(inner)).await, [10, 11]);
}
