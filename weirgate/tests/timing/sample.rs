//! The newest item at each tick.

use std::time::Duration;

use futures::stream;
use tokio::time::sleep;
use weirgate::FlowExt;

use crate::support::ms;
use crate::timeline::{Consumer, outputs, timeline};

#[tokio::test(start_paused = true)]
async fn the_ticks_are_fixed_and_the_end_drops_what_is_held() {
    let times: Vec<_> = (200..=2000).step_by(200).chain([2000]).collect();
    let samples = timeline(&times).sample(ms(501));
    let record = Consumer::default().record(samples).await;
    assert_eq!(record, (vec![(2, 501), (5, 1002), (7, 1503)], 2000));
}

#[tokio::test(start_paused = true)]
async fn the_clock_starts_at_the_first_poll() {
    let samples = timeline(&[0, 500]).sample(ms(100));
    sleep(ms(30)).await;
    assert_eq!(outputs(samples).await, [(1, 100)]);
}

#[tokio::test(start_paused = true)]
async fn the_longest_period_never_ticks() {
    let samples = timeline(&[0, 1 << 21]).sample(Duration::MAX);
    assert_eq!(outputs(samples).await, []);
}

#[test]
#[should_panic(expected = "`period` must be more than zero")]
fn a_period_of_zero_is_refused() {
    _ = stream::iter([1]).sample(Duration::ZERO);
}
