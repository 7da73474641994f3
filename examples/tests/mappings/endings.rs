//! Starts, ends and errors.

use std::cell::Cell;
use std::sync::Arc;

use futures::FutureExt;
use futures::stream::{StreamExt, iter};
use weirgate::{FlowExt, Retry, RetryBudget, retry_stream};

use crate::timeline::{all, at, ms, timed};

#[tokio::test(start_paused = true)]
async fn start_with_and_end_with_add_an_item() {
    let output = iter([0]).chain(at([(1, 10)], 20)).chain(iter([2]));
    assert_eq!(timed(output).await, [(0, 0), (1, 10), (2, 20)]);
}

#[tokio::test(start_paused = true)]
async fn on_start_runs_at_the_first_poll_and_before_the_input() {
    let started = Cell::new(false);
    let input = iter([1]).map(|n| (n, started.get()));
    let output = async {
        started.set(true);
        input
    }
    .flatten_stream();
    assert!(!started.get());
    assert_eq!(all(output).await, [(1, true)]);
}

#[tokio::test(start_paused = true)]
async fn on_completion_runs_at_the_end_and_on_cancellation() {
    for wanted in [1, usize::MAX] {
        let guard = Arc::new(());
        let alive = Arc::downgrade(&guard);
        let output = iter(1..=3).inspect(move |_| _ = &guard);
        all(output
            .take(wanted)
            .inspect(|_| assert_eq!(alive.strong_count(), 1)))
        .await;
        assert_eq!(alive.strong_count(), 0);
    }
}

#[tokio::test(start_paused = true)]
async fn catch_goes_on_with_the_fallback() {
    let input = iter([Ok(1), Err("lost"), Ok(2)]);
    assert_eq!(
        all(input.resume_on_error(|_| iter([Ok(9)]))).await,
        [Ok(1), Ok(9)]
    );
}

#[tokio::test(start_paused = true)]
async fn retry_starts_again_and_gives_the_last_error() {
    let budget = RetryBudget::new(0.1, 10);
    let mut tries = [
        vec![Ok(1), Err("first")],
        vec![Err("second")],
        vec![Err("third")],
    ]
    .into_iter();
    let retry = Retry::new([ms(10), ms(20)], &budget);
    let output = retry_stream(retry, || iter(tries.next().unwrap()));
    assert_eq!(timed(output).await, [(Ok(1), 0), (Err("third"), 30)]);
}

#[tokio::test(start_paused = true)]
async fn on_ok_keeps_an_error_from_the_operators() {
    let input = iter([Ok(1), Ok(2), Err("lost"), Ok(3)]);
    assert_eq!(
        all(input.on_ok(|values| values.debounce(ms(10)))).await,
        [Ok(2), Err("lost")]
    );
}
