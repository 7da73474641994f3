//! Inputs whose right outputs are written out.

use std::ops::RangeInclusive;

use futures::executor::block_on;
use futures::{Stream, StreamExt, stream};
use weirgate::FlowExt;

fn all<S: Stream>(stream: S) -> Vec<S::Item> {
    block_on(stream.collect())
}

#[track_caller]
fn assert_spans(windows: impl Stream<Item = Vec<i32>>, spans: &[RangeInclusive<i32>]) {
    let expected: Vec<Vec<_>> = spans.iter().cloned().map(Vec::from_iter).collect();
    assert_eq!(all(windows), expected);
}

#[test]
fn windows_are_full_unless_partial_ones_are_asked_for() {
    let windows = || stream::iter(1..=10).windowed(4, 3);
    assert_spans(windows(), &[1..=4, 4..=7, 7..=10]);
    assert_spans(windows().partial(), &[1..=4, 4..=7, 7..=10, 10..=10]);
}

#[test]
fn every_partial_window_is_given() {
    assert_spans(
        stream::iter(1..=6).windowed(5, 2).partial(),
        &[1..=5, 3..=6, 5..=6],
    );
    assert_spans(
        stream::iter(1..=4).sliding(3).partial(),
        &[1..=3, 2..=4, 3..=4, 4..=4],
    );
}

#[test]
fn a_step_above_the_size_skips_the_gap() {
    assert_spans(stream::iter(1..=8).windowed(2, 3), &[1..=2, 4..=5, 7..=8]);
}

#[test]
fn a_buffered_window_grows_slides_and_shrinks() {
    let windows = |last| stream::iter(1..=last).buffered_sliding(3);
    assert_spans(windows(4), &[1..=1, 1..=2, 1..=3, 2..=4, 3..=4, 4..=4]);
    assert_spans(windows(2), &[1..=1, 1..=2, 2..=2]);
}

#[test]
fn a_key_that_comes_back_starts_a_new_run() {
    let runs = stream::iter([1, 1, 2, 1]).buffer_until_changed(8, |n| *n);
    assert_eq!(all(runs), [vec![1, 1], vec![2], vec![1]]);
}

#[test]
fn a_scan_gives_its_seed_even_with_no_input() {
    let sums = |last| all(stream::iter(1..=last).scan_with(|| 100, |sum, n| sum + n));
    assert_eq!(sums(3), [100, 101, 103, 106]);
    assert_eq!(sums(0), [100]);
}

#[test]
fn an_error_follows_the_batch_that_it_cut_short() {
    let input = stream::iter((1..=5).map(Ok).chain([Err("lost"), Ok(6)]));
    let batches = all(input.on_ok(|values| values.chunks(3)));
    assert_eq!(batches, [Ok(vec![1, 2, 3]), Ok(vec![4, 5]), Err("lost")]);
}

#[test]
fn an_error_that_the_operators_never_reach_is_not_given() {
    let input = stream::iter([Ok(1), Err("lost")]);
    assert_eq!(all(input.on_ok(|values| values.take(1))), [Ok(1)]);
}
