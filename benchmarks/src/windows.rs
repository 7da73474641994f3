//! The stream operators that need no clock and no task, over items that are ready.
//!
//! Where no crate has the operator, the peer is what one would write with `futures`. No peer ever
//! yields to other tasks, as weirgate does while it gathers or drops items.

use std::collections::VecDeque;
use std::future::ready;
use std::hint::black_box;

use futures::{Stream, StreamExt, TryStreamExt, stream};
use futures_rx::RxExt;
use weirgate::FlowExt;

use crate::harness::{Row, Work};

pub fn rows() -> Vec<Row> {
    vec![
        pairwise(),
        pairwise_strings(),
        distinct(1),
        distinct(8),
        distinct_by(),
        windowed(4),
        windowed(256),
        sliding(4),
        sliding(64),
        runs(),
        take_last(),
        skip_last(),
        scan_with(),
        on_ok(),
    ]
}

fn row(name: &str, ours: impl Work) -> Row {
    Row::new(format!("ready items through {name}"), ours)
}

/// Hidden from the optimiser, which would otherwise turn a whole row into a formula.
fn numbers(count: u64) -> impl Stream<Item = u64> {
    stream::iter(0..count).map(black_box)
}

fn total<S: Stream>(items: S, worth: impl Fn(S::Item) -> u64) -> impl Future<Output = u64> {
    items.fold(0, move |sum, item| ready(sum + worth(item)))
}

fn sum(batch: impl IntoIterator<Item = u64>) -> u64 {
    black_box(batch).into_iter().sum()
}

fn pairwise() -> Row {
    row("`pairwise`", |n| {
        total(FlowExt::pairwise(numbers(n)), |pair| black_box(pair).1)
    })
    .peer("futures-rx", |n| {
        total(RxExt::pairwise(numbers(n)), |pair| *black_box(pair).1)
    })
}

fn pairwise_strings() -> Row {
    let named = |n| numbers(n).map(|number| (number, "a name of some length".to_owned()));
    row("`pairwise`, with a `String`", move |n| {
        total(FlowExt::pairwise(named(n)), |pair| black_box(pair).1.0)
    })
    .peer("futures-rx", move |n| {
        total(RxExt::pairwise(named(n)), |pair| black_box(pair).1.0)
    })
}

/// The sum of the `len` numbers from `first`.
fn run_from(first: u64, len: u64) -> u64 {
    first * len + len * (len - 1) / 2
}

fn distinct(len: u64) -> Row {
    let firsts = move |n| numbers(n).map(move |number| number & !(len - 1));
    let worth = move |first| run_from(first, len);
    row(
        &format!("`distinct_until_changed`, runs of {len}"),
        move |n| total(FlowExt::distinct_until_changed(firsts(n)), worth),
    )
    .peer("futures-rx", move |n| {
        total(RxExt::distinct_until_changed(firsts(n)), worth)
    })
}

fn distinct_by() -> Row {
    let worth = |first| run_from(first, 2);
    row("`distinct_until_changed_by`, runs of 2", move |n| {
        total(
            numbers(n).distinct_until_changed_by(|number| number / 2),
            worth,
        )
    })
    .peer("`filter`", move |n| {
        let mut last = None;
        let is_new = move |number: &u64| ready(last.replace(number / 2) != Some(number / 2));
        total(numbers(n).filter(is_new), worth)
    })
}

fn windowed(size: usize) -> Row {
    row(&format!("`windowed({size}, {size})`"), move |n| {
        total(numbers(n).windowed(size, size), sum)
    })
    .peer("`chunks`", move |n| total(numbers(n).chunks(size), sum))
    .peer("futures-rx", move |n| {
        total(numbers(n).buffer(move |_, len| ready(len == size)), sum)
    })
}

fn sliding(size: usize) -> Row {
    let input = move |n| numbers(n + size as u64 - 1);
    let first = |window: Vec<u64>| black_box(window)[0];
    row(&format!("`sliding({size})`"), move |n| {
        total(input(n).sliding(size), first)
    })
    .peer("`filter_map` + `VecDeque`", move |n| {
        let mut held = VecDeque::with_capacity(size);
        let windows = input(n).filter_map(move |number| {
            held.push_back(number);
            ready((held.len() == size).then(|| {
                let (front, back) = held.as_slices();
                let window = [front, back].concat();
                held.pop_front();
                window
            }))
        });
        total(windows, first)
    })
}

fn runs() -> Row {
    row("`buffer_until_changed`, runs of 16", |n| {
        total(
            numbers(n).buffer_until_changed(64, |number| number / 16),
            sum,
        )
    })
    .peer("futures-rx, told where runs end", |n| {
        total(numbers(n).buffer(|number, _| ready(number % 16 == 15)), sum)
    })
}

fn take_last() -> Row {
    let sums = |n| numbers(n).map(|number| run_from(0, number + 1));
    row("`take_last(16)`", move |n| {
        sums(n).take_last(16).fold(0, |_, sum| ready(sum))
    })
    .peer("`for_each` + `VecDeque`", move |n| async move {
        let mut held = VecDeque::with_capacity(16);
        let keep = |sum| {
            held.push_back(sum);
            if held.len() > 16 {
                held.pop_front();
            }
            ready(())
        };
        sums(n).for_each(keep).await;
        held[15]
    })
}

fn skip_last() -> Row {
    row("`skip_last(16)`", |n| {
        total(numbers(n + 16).skip_last(16), black_box)
    })
    .peer("`filter_map` + `VecDeque`", |n| {
        let mut held = VecDeque::new();
        let early = numbers(n + 16).filter_map(move |number| {
            held.push_back(number);
            ready(if held.len() > 16 {
                held.pop_front()
            } else {
                None
            })
        });
        total(early, black_box)
    })
}

fn scan_with() -> Row {
    let last = |_, sum| ready(sum);
    row("`scan_with`", move |n| {
        numbers(n)
            .scan_with(|| 0, |sum, number| sum + number)
            .fold(0, last)
    })
    .peer("`once` + `scan`", move |n| {
        let sums = numbers(n).scan(0, |sum, number| {
            *sum += number;
            ready(Some(*sum))
        });
        stream::once(ready(0)).chain(sums).fold(0, last)
    })
}

fn on_ok() -> Row {
    let results = |n| numbers(n).map(Ok::<_, ()>);
    row("`on_ok` of `chunks(16)`", move |n| {
        total(results(n).on_ok(|values| values.chunks(16)), |batch| {
            sum(batch.unwrap())
        })
    })
    .peer("`try_chunks`", move |n| {
        total(results(n).try_chunks(16), |batch| sum(batch.unwrap()))
    })
}
