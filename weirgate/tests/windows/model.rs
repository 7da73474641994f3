//! Each operator against a plain model, on seeded random timelines.
//!
//! A model says what is given, and after how many of the input's events. The end is the last event.

use std::fmt::Debug;
use std::marker::PhantomPinned;
use std::pin::{Pin, pin};
use std::task::{Context, Poll};

use fastrand::Rng;
use futures::stream::{BoxStream, FusedStream};
use futures::{Stream, StreamExt, stream};
use tokio::time::{Instant, sleep, sleep_until, timeout};
use weirgate::FlowExt;

use crate::support::{ms, on_paused_clock};

const SEEDS: u64 = 400;

/// A value that is often repeated, and a serial number that tells the repeats apart.
type Item = (u8, usize);

type Model<T> = fn(&[Item], usize, usize) -> Vec<(usize, T)>;

pin_project_lite::pin_project! {
    /// An input that is not `Unpin`, and panics if it is polled past its end.
    struct Input {
        items: BoxStream<'static, Item>,
        left: usize,
        // How far the size hint is from the truth.
        slack: Option<usize>,
        #[pin]
        pinned: PhantomPinned,
    }
}

impl Stream for Input {
    type Item = Item;

    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Item>> {
        let this = self.project();
        let item = this.items.poll_next_unpin(cx);
        *this.left -= usize::from(matches!(item, Poll::Ready(Some(_))));
        item
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        match self.slack {
            Some(slack) => (
                self.left.saturating_sub(slack),
                Some(self.left.saturating_add(slack)),
            ),
            None => (0, None),
        }
    }
}

/// The input gives `items[i]` at `times[i]`, and ends at the last time unless it is endless.
fn input(items: Vec<Item>, times: Vec<Instant>, endless: bool, slack: Option<usize>) -> Input {
    let left = items.len();
    let events = items.into_iter().map(Some).chain([None]).zip(times);
    let items = stream::unfold(events, move |mut events| async move {
        let (item, time) = events.next()?;
        if time > Instant::now() {
            sleep_until(time).await;
        }
        if item.is_none() && endless {
            std::future::pending::<()>().await;
        }
        Some((item?, events))
    });
    Input {
        items: items.boxed(),
        left,
        slack,
        pinned: PhantomPinned,
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Hint {
    /// Exact whenever that of the input is.
    Exact,
    Bounds,
}

/// `operator` and `model` also get two random sizes.
fn check<S, T>(hint: Hint, operator: fn(Input, usize, usize) -> S, model: Model<T>)
where
    S: FusedStream<Item = T> + Send + 'static,
    T: PartialEq + Debug + Send + 'static,
{
    check_until(|_| usize::MAX, hint, operator, model);
}

/// As `check`, for an operator that stops reading at the index that `last` makes of the second size.
fn check_until<S, T>(
    last: fn(usize) -> usize,
    hint: Hint,
    operator: fn(Input, usize, usize) -> S,
    model: Model<T>,
) where
    S: FusedStream<Item = T> + Send + 'static,
    T: PartialEq + Debug + Send + 'static,
{
    on_paused_clock(async move {
        for seed in 0..SEEDS {
            let mut rng = Rng::with_seed(seed);
            let [a, b] = [(); 2].map(|()| rng.choice([1, 2, 3, 4, 7, usize::MAX]).unwrap());
            let len = if seed % 4 == 0 {
                rng.usize(..2)
            } else {
                rng.usize(2..30)
            };
            let items: Vec<_> = (0..len).map(|i| (rng.u8(..3), i)).collect();
            let mut time = Instant::now();
            let times: Vec<_> = (0..=len)
                .map(|_| {
                    time += ms(rng.u64(..3) * 5);
                    time
                })
                .collect();
            let endless = rng.u8(..4) == 0;
            let slack = rng
                .choice([Some(0), Some(0), Some(2), Some(usize::MAX), None])
                .unwrap();
            let longest_pause = rng.choice([0, 30]).unwrap();

            let expected = model(&items, a, b);
            let mut left = expected.len();
            let mut stream = pin!(operator(input(items, times.clone(), endless, slack), a, b));
            let ending = (len.min(last(b)) + 1, None);
            let steps = expected
                .into_iter()
                .map(|(events, item)| (events, Some(item)));
            for (events, expected) in steps.chain([ending]) {
                if endless && events > len {
                    let more = timeout(ms(1000), stream.next()).await;
                    assert!(more.is_err(), "seed {seed}: {more:?} before the end");
                    break;
                }
                let due = times[..events]
                    .iter()
                    .fold(Instant::now(), |due, time| due.max(*time));
                let item = loop {
                    let (least, most) = stream.size_hint();
                    assert!(
                        least <= left && most.is_none_or(|most| left <= most),
                        "seed {seed}"
                    );
                    if hint == Hint::Exact && slack == Some(0) {
                        assert_eq!((least, most), (left, Some(left)), "seed {seed}");
                    }
                    assert!(left == 0 || !stream.is_terminated(), "seed {seed}");
                    // Every wait of more than a moment is cancelled and begun again.
                    if let Ok(item) = timeout(ms(2), stream.next()).await {
                        break item;
                    }
                };
                assert_eq!((&item, Instant::now()), (&expected, due), "seed {seed}");
                if item.is_none() {
                    assert!(stream.is_terminated(), "seed {seed}");
                    assert_eq!(stream.size_hint(), (0, Some(0)), "seed {seed}");
                    assert_eq!(stream.next().await, None, "seed {seed}");
                    break;
                }
                left -= 1;
                sleep(ms(rng.u64(..=longest_pause))).await;
            }
        }
    });
}

fn windows(items: &[Item], size: usize, step: usize) -> Vec<(usize, Vec<Item>)> {
    let window = |start: usize| {
        let events = start.saturating_add(size).min(items.len() + 1);
        (events, items[start..].iter().copied().take(size).collect())
    };
    (0..items.len()).step_by(step).map(window).collect()
}

fn full_windows(items: &[Item], size: usize, step: usize) -> Vec<(usize, Vec<Item>)> {
    let mut windows = windows(items, size, step);
    windows.retain(|(_, window)| window.len() == size);
    windows
}

#[test]
fn windowed_matches_its_model() {
    check(Hint::Exact, Input::windowed, full_windows);
    check(
        Hint::Exact,
        |input, size, step| input.windowed(size, step).partial(),
        windows,
    );
}

#[test]
fn sliding_matches_its_model() {
    check(
        Hint::Exact,
        |input, size, _| input.sliding(size),
        |items, size, _| full_windows(items, size, 1),
    );
}

#[test]
fn buffered_sliding_matches_its_model() {
    check(
        Hint::Exact,
        |input, size, _| input.buffered_sliding(size),
        |items, size, _| {
            let len = items.len();
            let sliding = (1..=len).map(|end| (end, items[end.saturating_sub(size)..end].to_vec()));
            let shrinking =
                (len.saturating_sub(size) + 1..len).map(|i| (len + 1, items[i..].to_vec()));
            sliding.chain(shrinking).collect()
        },
    );
}

#[test]
fn buffer_until_changed_matches_its_model() {
    check(
        Hint::Bounds,
        |input, max_len, _| input.buffer_until_changed(max_len, |item| item.0),
        |items, max_len, _| {
            let runs = items
                .chunk_by(|a, b| a.0 == b.0)
                .flat_map(|run| run.chunks(max_len));
            let events = |run: &[Item]| run[0].1 + run.len() + usize::from(run.len() < max_len);
            runs.map(|run| (events(run), run.to_vec())).collect()
        },
    );
}

#[test]
fn pairwise_matches_its_model() {
    check(
        Hint::Exact,
        |input, _, _| input.pairwise(),
        |items, _, _| {
            items
                .windows(2)
                .map(|pair| (pair[1].1 + 1, (pair[0], pair[1])))
                .collect()
        },
    );
}

#[test]
fn take_last_matches_its_model() {
    check(
        Hint::Exact,
        |input, n, _| input.take_last(n - 1),
        |items, n, _| {
            let last = &items[items.len().saturating_sub(n - 1)..];
            last.iter().map(|item| (items.len() + 1, *item)).collect()
        },
    );
}

#[test]
fn skip_last_matches_its_model() {
    check(
        Hint::Exact,
        |input, n, _| input.skip_last(n - 1),
        |items, n, _| {
            let first = &items[..items.len().saturating_sub(n - 1)];
            first.iter().map(|item| (item.1 + n, *item)).collect()
        },
    );
}

fn firsts(items: &[Item]) -> impl Iterator<Item = Item> {
    items.chunk_by(|a, b| a.0 == b.0).map(|run| run[0])
}

#[test]
fn distinct_until_changed_matches_its_model() {
    check(
        Hint::Bounds,
        |input, _, _| input.map(|item| item.0).distinct_until_changed(),
        |items, _, _| firsts(items).map(|item| (item.1 + 1, item.0)).collect(),
    );
    check(
        Hint::Bounds,
        |input, _, _| input.distinct_until_changed_by(|item| item.0),
        |items, _, _| firsts(items).map(|item| (item.1 + 1, item)).collect(),
    );
}

#[test]
fn scan_with_matches_its_model() {
    check(
        Hint::Exact,
        |input, _, _| input.scan_with(Vec::new, |seen, item| [seen, vec![item]].concat()),
        |items, _, _| {
            (0..=items.len())
                .map(|end| (end, items[..end].to_vec()))
                .collect()
        },
    );
}

/// Every item from index `bad` on is an error.
fn failing(input: Input, bad: usize) -> impl Stream<Item = Result<Item, usize>> {
    input.map(move |item| if item.1 < bad { Ok(item) } else { Err(item.1) })
}

#[test]
fn on_ok_matches_its_model() {
    check_until(
        |n| n - 1,
        Hint::Bounds,
        |input, size, n| failing(input, n - 1).on_ok(|values| values.sliding(size).partial()),
        |items, size, n| {
            let good = windows(&items[..items.len().min(n - 1)], size, 1).into_iter();
            let error = items.get(n - 1).map(|item| (n, Err(item.1)));
            good.map(|(events, window)| (events, Ok(window)))
                .chain(error)
                .collect()
        },
    );
}

#[test]
fn resume_on_error_matches_its_model() {
    fn fallback(error: usize) -> [Result<Item, usize>; 3] {
        [Ok((9, error)), Err(100), Ok((8, error))]
    }
    check_until(
        |n| n - 1,
        Hint::Bounds,
        |input, _, n| failing(input, n - 1).resume_on_error(|error| stream::iter(fallback(error))),
        |items, _, n| {
            let good = items.iter().take(n - 1).map(|item| (item.1 + 1, Ok(*item)));
            let rest = items
                .get(n - 1)
                .into_iter()
                .flat_map(|item| fallback(item.1));
            good.chain(rest.map(|item| (n, item))).collect()
        },
    );
}
