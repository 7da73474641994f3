//! The operators that read the clock.

use futures::{Stream, StreamExt};
use tokio::time::{Instant, interval, interval_at};
use tokio_stream::wrappers::IntervalStream;
use weirgate::{DeadlineExceeded, FlowExt};

use crate::timeline::{all, at, ms, timed};

fn input() -> impl Stream<Item = char> {
    at([('a', 30), ('b', 70), ('c', 110), ('d', 350)], 600)
}

#[tokio::test(start_paused = true)]
async fn debounce_waits_for_quiet() {
    assert_eq!(
        timed(input().debounce(ms(100))).await,
        [('c', 210), ('d', 450)]
    );
    assert_eq!(
        timed(input().debounce(ms(100)).max_wait(ms(120))).await,
        [('c', 150), ('d', 450)]
    );
}

#[tokio::test(start_paused = true)]
async fn buffer_on_debounce_gives_each_burst() {
    assert_eq!(
        timed(input().debounce_batch(ms(100), 9)).await,
        [(vec!['a', 'b', 'c'], 210), (vec!['d'], 450)]
    );
}

#[tokio::test(start_paused = true)]
async fn sample_ticks_on_a_fixed_clock() {
    assert_eq!(
        timed(input().sample(ms(100))).await,
        [('b', 100), ('c', 200), ('d', 400)]
    );
}

#[tokio::test(start_paused = true)]
async fn sample_drops_the_item_that_the_end_leaves_waiting() {
    let input = at((1..=10).map(|n| (n, n * 200)), 2000);
    assert_eq!(all(input.sample(ms(501))).await, [2, 5, 7]);
}

#[tokio::test(start_paused = true)]
async fn throttle_first_gives_the_item_that_opens_a_window() {
    assert_eq!(
        timed(input().throttle_leading(ms(100))).await,
        [('a', 30), ('d', 350)]
    );
}

#[tokio::test(start_paused = true)]
async fn audit_time_counts_from_an_item() {
    assert_eq!(
        timed(input().throttle_trailing(ms(100))).await,
        [('c', 130), ('d', 450)]
    );
}

#[tokio::test(start_paused = true)]
async fn throttle_latest_gives_both_edges() {
    assert_eq!(
        timed(input().throttle_both(ms(100))).await,
        [('a', 30), ('c', 130), ('d', 350)]
    );
}

#[tokio::test(start_paused = true)]
async fn timeout_fails_at_the_first_long_gap() {
    let output = timed(input().idle_timeout(ms(100))).await;
    assert_eq!(output[2..], [(Ok('c'), 110), (Err(DeadlineExceeded), 210)]);
}

#[tokio::test(start_paused = true)]
async fn interval_waits_a_period_before_its_first_tick() {
    let two_ticks = |clock| timed(IntervalStream::new(clock).map(drop).take(2));
    let late = interval_at(Instant::now() + ms(100), ms(100));
    assert_eq!(two_ticks(late).await, [((), 100), ((), 200)]);
    assert_eq!(two_ticks(interval(ms(100))).await, [((), 0), ((), 100)]);
}
