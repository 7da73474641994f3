//! The stream operators that need no clock and no task, over items that are ready.
//!
//! Where no crate has the operator, the peer is what one would write with `futures`. No peer ever
//! yields to other tasks, as weirgate does while it gathers or drops items.

use std::collections::VecDeque;
use std::future::ready;
use std::hint::black_box;
use std::task::{self, Poll};

use futures::future::Either;
use futures::{Stream, StreamExt, TryStreamExt, stream};
use futures_rx::RxExt;
use tokio::sync::oneshot;
use weirgate::FlowExt;

use crate::harness::{Row, Work};
use crate::streams::{numbers, sum, sum_by};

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
        buffered_sliding(4),
        runs(),
        take_last(),
        skip_last(),
        skip_until(),
        scan_with(),
        on_ok(),
        resume_on_error(),
    ]
}

fn row(name: &str, ours: impl Work) -> Row {
    Row::new(format!("ready items through {name}"), ours)
}

fn batch_sum(batch: impl IntoIterator<Item = u64>) -> u64 {
    black_box(batch).into_iter().sum()
}

fn pairwise() -> Row {
    row("`pairwise`", |n| {
        sum_by(FlowExt::pairwise(numbers(0..n)), |pair| black_box(pair).1)
    })
    .peer("futures-rx", |n| {
        sum_by(RxExt::pairwise(numbers(0..n)), |pair| *black_box(pair).1)
    })
}

fn pairwise_strings() -> Row {
    let named = |n| numbers(0..n).map(|number| (number, "a name of some length".to_owned()));
    row("`pairwise`, with a `String`", move |n| {
        sum_by(FlowExt::pairwise(named(n)), |pair| black_box(pair).1.0)
    })
    .peer("futures-rx", move |n| {
        sum_by(RxExt::pairwise(named(n)), |pair| black_box(pair).1.0)
    })
}

/// The sum of the `len` numbers from `first`.
fn run_from(first: u64, len: u64) -> u64 {
    first * len + len * (len - 1) / 2
}

fn distinct(len: u64) -> Row {
    let firsts = move |n| numbers(0..n).map(move |number| number & !(len - 1));
    let worth = move |first| run_from(first, len);
    row(
        &format!("`distinct_until_changed`, runs of {len}"),
        move |n| sum_by(FlowExt::distinct_until_changed(firsts(n)), worth),
    )
    .peer("futures-rx", move |n| {
        sum_by(RxExt::distinct_until_changed(firsts(n)), worth)
    })
}

fn distinct_by() -> Row {
    let worth = |first| run_from(first, 2);
    row("`distinct_until_changed_by`, runs of 2", move |n| {
        sum_by(
            numbers(0..n).distinct_until_changed_by(|number| number / 2),
            worth,
        )
    })
    .peer("`filter`", move |n| {
        let mut last = None;
        let is_new = move |number: &u64| ready(last.replace(number / 2) != Some(number / 2));
        sum_by(numbers(0..n).filter(is_new), worth)
    })
}

fn windowed(size: usize) -> Row {
    row(&format!("`windowed({size}, {size})`"), move |n| {
        sum_by(numbers(0..n).windowed(size, size), batch_sum)
    })
    .peer("`chunks`", move |n| {
        sum_by(numbers(0..n).chunks(size), batch_sum)
    })
    .peer("futures-rx", move |n| {
        sum_by(
            numbers(0..n).buffer(move |_, len| ready(len == size)),
            batch_sum,
        )
    })
}

fn sliding(size: usize) -> Row {
    let input = move |n| numbers(0..n + size as u64 - 1);
    let first = |window: Vec<u64>| black_box(window)[0];
    row(&format!("`sliding({size})`"), move |n| {
        sum_by(input(n).sliding(size), first)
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
        sum_by(windows, first)
    })
}

/// Leaves out the few windows that shrink at the end.
fn buffered_sliding(size: usize) -> Row {
    let newest = |window: Vec<u64>| *black_box(window).last().unwrap();
    row(&format!("`buffered_sliding({size})`"), move |n| {
        let windows = numbers(0..n).buffered_sliding(size);
        sum_by(windows.take(n as usize), newest)
    })
    .peer("`map` + `VecDeque`", move |n| {
        let mut held = VecDeque::with_capacity(size);
        let windows = numbers(0..n).map(move |number| {
            if held.len() == size {
                held.pop_front();
            }
            held.push_back(number);
            let (front, back) = held.as_slices();
            [front, back].concat()
        });
        sum_by(windows, newest)
    })
}

fn runs() -> Row {
    row("`buffer_until_changed`, runs of 16", |n| {
        sum_by(
            numbers(0..n).buffer_until_changed(64, |number| number / 16),
            batch_sum,
        )
    })
    .peer("futures-rx, told where runs end", |n| {
        sum_by(
            numbers(0..n).buffer(|number, _| ready(number % 16 == 15)),
            batch_sum,
        )
    })
}

fn take_last() -> Row {
    let sums = |n| numbers(0..n).map(|number| run_from(0, number + 1));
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
        sum_by(numbers(0..n + 16).skip_last(16), black_box)
    })
    .peer("`filter_map` + `VecDeque`", |n| {
        let mut held = VecDeque::new();
        let early = numbers(0..n + 16).filter_map(move |number| {
            held.push_back(number);
            ready(if held.len() > 16 {
                held.pop_front()
            } else {
                None
            })
        });
        sum_by(early, black_box)
    })
}

fn skip_until() -> Row {
    /// The numbers, and a gate that opens halfway through them.
    fn gated(count: u64) -> (impl Stream<Item = u64>, oneshot::Receiver<()>) {
        let (open, gate) = oneshot::channel();
        let mut open = Some(open);
        let input = numbers(0..count).inspect(move |&number| {
            if number == count / 2 {
                open.take().unwrap().send(()).unwrap();
            }
        });
        (input, gate)
    }
    row("`skip_until` a `oneshot`, half skipped", async |n| {
        let (input, gate) = gated(n);
        run_from(0, n / 2) + sum(input.skip_until(gate)).await
    })
    .peer("`skip_while` + `try_recv`", async |n| {
        let (input, mut gate) = gated(n);
        let rest = input.skip_while(move |_| ready(gate.try_recv().is_err()));
        run_from(0, n / 2) + sum(rest).await
    })
}

fn scan_with() -> Row {
    let last = |_, sum| ready(sum);
    row("`scan_with`", move |n| {
        numbers(0..n)
            .scan_with(|| 0, |sum, number| sum + number)
            .fold(0, last)
    })
    .peer("`once` + `scan`", move |n| {
        let sums = numbers(0..n).scan(0, |sum, number| {
            *sum += number;
            ready(Some(*sum))
        });
        stream::once(ready(0)).chain(sums).fold(0, last)
    })
}

fn on_ok() -> Row {
    let results = |n| numbers(0..n).map(Ok::<_, ()>);
    row("`on_ok` of `chunks(16)`", move |n| {
        sum_by(results(n).on_ok(|values| values.chunks(16)), |batch| {
            batch_sum(batch.unwrap())
        })
    })
    .peer("`try_chunks`", move |n| {
        sum_by(results(n).try_chunks(16), |batch| batch_sum(batch.unwrap()))
    })
}

fn resume_on_error() -> Row {
    let failing = |n: u64| numbers(0..n).map(move |i| if i < n / 2 { Ok(i) } else { Err(i) });
    row("`resume_on_error`, halfway", move |n| {
        let results = failing(n).resume_on_error(move |next| numbers(next..n).map(Ok));
        sum_by(results, Result::unwrap)
    })
    .peer("`poll_fn` + `Either`", move |n| {
        let mut source = Either::Left(failing(n));
        let results = stream::poll_fn(move |cx| {
            let item = task::ready!(source.poll_next_unpin(cx));
            if let (Some(Err(next)), Either::Left(_)) = (item, &source) {
                source = Either::Right(numbers(next..n).map(Ok));
                return source.poll_next_unpin(cx);
            }
            Poll::Ready(item)
        });
        sum_by(results, Result::unwrap)
    })
}
