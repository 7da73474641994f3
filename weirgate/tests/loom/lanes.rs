//! A lane of a concurrent map goes idle as the consumer sends it an item, or dismisses it.

use std::sync::Arc;
use std::task::Poll;

use futures::{StreamExt, stream};
use loom::future::block_on;
use weirgate::FlowExt;

use crate::{large_model, model, witness};

#[test]
fn an_item_sent_as_its_lane_goes_idle_always_runs() {
    model(|| {
        let results = stream::iter(0..3).map_concurrent(1, async |n| n);
        assert_eq!(block_on(results.collect::<Vec<_>>()), [0, 1, 2]);
    });
}

#[test]
fn a_lane_that_is_dismissed_as_it_goes_idle_has_left_when_the_stream_ends() {
    model(|| {
        let (witness, is_dropped) = witness();
        let held = Arc::new(witness);
        let mut results = stream::iter([7]).map_concurrent(1, move |n| {
            let _held = &held;
            async move { n }
        });
        assert_eq!(block_on(results.by_ref().collect::<Vec<_>>()), [7]);
        drop(results);
        assert!(is_dropped());
    });
}

#[test]
fn an_item_that_comes_as_the_idle_lane_is_dismissed_gets_a_new_one() {
    large_model(|| {
        let mut steps = [Poll::Ready(Some(0)), Poll::Pending, Poll::Ready(Some(1))].into_iter();
        let input = stream::poll_fn(move |cx| {
            let step = steps.next().unwrap_or(Poll::Ready(None));
            if step.is_pending() {
                cx.waker().wake_by_ref();
            }
            step
        });
        let results = input.map_concurrent(1, async |n| n);
        assert_eq!(block_on(results.collect::<Vec<_>>()), [0, 1]);
    });
}
