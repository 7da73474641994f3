//! Small timelines with their right results.

use std::time::Duration;

use futures::{StreamExt, stream};
use weirgate::{DeadlineExceeded, FlowExt};

use crate::support::ms;
use crate::timeline::{Consumer, Timeline, outputs, timeline};

fn ten_items_200_apart() -> Timeline {
    timeline(&[200, 400, 600, 800, 1000, 1200, 1400, 1600, 1800, 2000, 2000])
}

#[tokio::test(start_paused = true)]
async fn a_batch_comes_after_the_quiet_or_at_the_end() {
    let batches = timeline(&[0, 150, 300, 900, 950]).debounce_batch(ms(200), 10);
    assert_eq!(
        outputs(batches).await,
        [(vec![1, 2, 3], 500), (vec![4], 950)]
    );
}

#[tokio::test(start_paused = true)]
async fn max_wait_gives_output_from_an_input_that_is_never_quiet() {
    let times: Vec<_> = (0..=1000).step_by(10).collect();
    let output = outputs(timeline(&times).debounce(ms(100)).max_wait(ms(300))).await;
    assert_eq!(output, [(30, 300), (60, 600), (90, 900), (100, 1000)]);
}

#[tokio::test(start_paused = true)]
async fn throttle_leading_gives_the_first_of_each_window() {
    let output = outputs(ten_items_200_apart().throttle_leading(ms(500))).await;
    assert_eq!(output, [(1, 200), (4, 800), (7, 1400), (10, 2000)]);
}

#[tokio::test(start_paused = true)]
async fn throttle_trailing_waits_out_its_last_window() {
    let output = outputs(ten_items_200_apart().throttle_trailing(ms(500))).await;
    assert_eq!(output, [(3, 700), (6, 1300), (9, 1900), (10, 2500)]);
}

#[tokio::test(start_paused = true)]
async fn a_trailing_output_of_throttle_both_opens_the_next_window() {
    let output = outputs(timeline(&[0, 30, 110, 120]).throttle_both(ms(100))).await;
    assert_eq!(output, [(1, 0), (2, 100), (3, 200)]);
}

#[tokio::test(start_paused = true)]
async fn a_lone_item_appears_once_in_each_throttle() {
    let lone = || timeline(&[0, 500]);
    assert_eq!(outputs(lone().throttle_leading(ms(100))).await, [(1, 0)]);
    assert_eq!(outputs(lone().throttle_trailing(ms(100))).await, [(1, 100)]);
    assert_eq!(outputs(lone().throttle_both(ms(100))).await, [(1, 0)]);
}

#[tokio::test(start_paused = true)]
async fn a_slow_consumer_causes_no_idle_timeout() {
    let slow = Consumer {
        pause: 500,
        patience: None,
    };
    let (output, _) = slow.record(stream::iter(1..=3).idle_timeout(ms(100))).await;
    assert_eq!(output, [(Ok(1), 0), (Ok(2), 500), (Ok(3), 1000)]);
}

#[tokio::test(start_paused = true)]
async fn an_item_wins_a_tie_with_the_idle_timeout() {
    let output = outputs(timeline(&[100, 201, 300]).idle_timeout(ms(100))).await;
    assert_eq!(output, [(Ok(1), 100), (Err(DeadlineExceeded), 200)]);
}

#[tokio::test(start_paused = true)]
async fn the_longest_duration_means_never() {
    const NEVER: Duration = Duration::MAX;
    let input = || timeline(&[0, 1 << 20, 1 << 21]);
    assert_eq!(outputs(input().debounce(NEVER)).await, [(2, 1 << 21)]);
    let batches = input().debounce_batch(NEVER, usize::MAX).max_wait(NEVER);
    assert_eq!(outputs(batches).await, [(vec![1, 2], 1 << 21)]);
    assert_eq!(outputs(input().throttle_leading(NEVER)).await, [(1, 0)]);
    let output = outputs(input().idle_timeout(NEVER)).await;
    assert_eq!(output, [(Ok(1), 0), (Ok(2), 1 << 20)]);
    let held = input().throttle_trailing(NEVER).count();
    assert!(tokio::time::timeout(ms(1 << 22), held).await.is_err());
}

#[test]
#[should_panic(expected = "`max_len` must be at least 1")]
fn batches_of_no_items_are_refused() {
    _ = stream::iter([1]).debounce_batch(ms(1), 0);
}
