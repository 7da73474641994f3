//! Grouping, selecting and folding.

use futures::future::ready;
use futures::stream::{StreamExt, iter};
use weirgate::FlowExt;

use crate::timeline::{after, all, at, ms, timed};

#[tokio::test(start_paused = true)]
async fn chunked_keeps_the_short_last_chunk() {
    assert_eq!(all(iter(1..=3).chunks(2)).await, [vec![1, 2], vec![3]]);
}

#[tokio::test(start_paused = true)]
async fn buffer_timeout_counts_from_the_first_item() {
    let input = at([(1, 10), (2, 20), (3, 50), (4, 400)], 420);
    assert_eq!(
        timed(input.batch(2, ms(100))).await,
        [(vec![1, 2], 20), (vec![3], 150), (vec![4], 420)]
    );
    let by_weight = iter([4, 4, 4]).batch(9, ms(100)).max_weight(10, |n| *n);
    assert_eq!(all(by_weight).await, [vec![4, 4], vec![4]]);
}

#[tokio::test(start_paused = true)]
async fn windowed_gives_full_windows_and_buffer_count_the_partial_too() {
    assert_eq!(all(iter(1..=4).windowed(3, 2)).await, [[1, 2, 3]]);
    assert_eq!(all(iter(1..=3).sliding(2)).await, [[1, 2], [2, 3]]);
    assert_eq!(
        all(iter(1..=4).windowed(3, 2).partial()).await,
        [vec![1, 2, 3], vec![3, 4]]
    );
}

#[tokio::test(start_paused = true)]
async fn buffered_sliding_grows_slides_and_shrinks() {
    assert_eq!(
        all(iter(1..=3).buffered_sliding(2)).await,
        [vec![1], vec![1, 2], vec![2, 3], vec![3]]
    );
}

#[tokio::test(start_paused = true)]
async fn buffer_until_changed_gathers_runs() {
    assert_eq!(
        all(iter([1, 1, 2, 1]).buffer_until_changed(9, |n| *n)).await,
        [vec![1, 1], vec![2], vec![1]]
    );
}

#[tokio::test(start_paused = true)]
async fn zip_with_next_pairs_neighbours() {
    assert_eq!(all(iter(1..=3).pairwise()).await, [(1, 2), (2, 3)]);
}

#[tokio::test(start_paused = true)]
async fn take_and_drop_cut_at_either_end() {
    assert_eq!(all(iter(1..=3).take(2)).await, [1, 2]);
    assert_eq!(all(iter(1..=3).skip(2)).await, [3]);
    assert_eq!(
        all(iter([1, 5, 1]).take_while(|n| ready(*n < 5))).await,
        [1]
    );
    assert_eq!(all(iter(1..=3).take_last(2)).await, [2, 3]);
    assert_eq!(all(iter(1..=3).skip_last(2)).await, [1]);
}

#[tokio::test(start_paused = true)]
async fn distinct_until_changed_looks_only_at_neighbours() {
    assert_eq!(
        all(iter([1, 1, 2, 1]).distinct_until_changed()).await,
        [1, 2, 1]
    );
    assert_eq!(
        all(iter([1, 3, 2]).distinct_until_changed_by(|n| n % 2)).await,
        [1, 2]
    );
}

#[tokio::test(start_paused = true)]
async fn take_until_and_skip_until_split_at_the_signal() {
    let input = || at([(1, 10), (2, 30)], 40);
    assert_eq!(all(input().take_until(after(20))).await, [1]);
    assert_eq!(all(input().skip_until(after(20))).await, [2]);
}

#[tokio::test(start_paused = true)]
async fn running_fold_starts_with_its_seed() {
    assert_eq!(
        all(iter(1..=3).scan_with(|| 0, |sum, n| sum + n)).await,
        [0, 1, 3, 6]
    );
}
