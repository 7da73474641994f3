//! Batches by count, weight and time.

use std::time::Duration;

use futures::{StreamExt, stream};
use weirgate::FlowExt;

use crate::support::{ms, on_both_runtimes};
use crate::timeline::{outputs, timeline};

#[tokio::test(start_paused = true)]
async fn an_item_that_does_not_fit_starts_the_next_batch_and_a_heavy_one_goes_alone() {
    let weights = timeline(&[0, 1, 2, 3, 4, 500]).map(|n| [4, 4, 4, 20, 1][n - 1]);
    let batches = weights.batch(3, ms(100)).max_weight(10, |weight| *weight);
    let expected = [(vec![4, 4], 2), (vec![4], 3), (vec![20], 3), (vec![1], 104)];
    assert_eq!(outputs(batches).await, expected);
}

#[tokio::test(start_paused = true)]
async fn the_largest_bounds_leave_one_batch_at_the_end() {
    let batches = timeline(&[0, 1 << 20, 1 << 21]).batch(usize::MAX, Duration::MAX);
    let batches = batches.max_weight(usize::MAX, |_| 1);
    assert_eq!(outputs(batches).await, [(vec![1, 2], 1 << 21)]);
}

#[test]
fn borrowed_items_are_batched_inside_a_task() {
    on_both_runtimes!(async {
        let lines = ["ab", "cd", "e"].map(String::from);
        let input = || stream::iter(&lines).chain(stream::pending());
        let mut by_count = input().batch(1, ms(1));
        assert_eq!(by_count.next().await.unwrap(), ["ab"]);
        let mut by_bytes = input().batch(8, ms(200)).max_weight(4, |line| line.len());
        assert_eq!(by_bytes.next().await.unwrap(), ["ab", "cd"]);
        assert_eq!(by_bytes.next().await.unwrap(), ["e"]);
    });
}

#[test]
#[should_panic(expected = "`max_len` must be at least 1")]
fn a_max_len_of_zero_is_refused() {
    _ = stream::iter([1]).batch(0, ms(1));
}

#[test]
#[should_panic(expected = "`max` must be at least 1")]
fn a_max_weight_of_zero_is_refused() {
    _ = stream::iter([1]).batch(1, ms(1)).max_weight(0, |_| 0);
}
