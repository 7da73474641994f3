//! Each operator against a plain model, on random timelines that are full of ties.

use fastrand::Rng;
use futures::stream::FusedStream;
use weirgate::{DeadlineExceeded, FlowExt};

use crate::support::{ms, on_paused_clock};
use crate::timeline::{Consumer, Record, Timeline, timeline};

#[derive(Debug)]
struct Case {
    times: Vec<u64>,
    consumer: Consumer,
    period: u64,
    max_wait: u64,
    max_len: usize,
}

impl Case {
    fn new(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let items = [0, 1, 5, 60][rng.usize(..4)];
        let longest_gap = [0, 1, 4, 12][rng.usize(..4)];
        let times = (0..=items).scan(0, |time, _| {
            *time += 10 * rng.u64(..=longest_gap);
            Some(*time)
        });
        Self {
            times: times.collect(),
            consumer: Consumer {
                pause: [0, 0, 10, 150][rng.usize(..4)],
                patience: rng.bool().then(|| rng.u64(5..30)),
            },
            period: 10 * rng.u64(..8),
            max_wait: [0, 30, 100, 1 << 20][rng.usize(..4)],
            max_len: [1, 3, 100][rng.usize(..3)],
        }
    }
}

/// A clock, a place in the input and the outputs so far.
struct Model<'a, T> {
    case: &'a Case,
    now: u64,
    taken: usize,
    outputs: Vec<(T, u64)>,
}

impl<T> Model<'_, T> {
    /// When the next item or the end can be had.
    fn next_time(&self) -> u64 {
        self.case.times[self.taken].max(self.now)
    }

    fn has_items(&self) -> bool {
        self.taken + 1 < self.case.times.len()
    }

    fn take(&mut self) -> Option<usize> {
        self.now = self.next_time();
        self.has_items().then(|| {
            self.taken += 1;
            self.taken
        })
    }

    /// Takes the last item that comes before `time`.
    fn last_before(&mut self, time: u64) -> Option<usize> {
        let mut last = None;
        while self.has_items() && self.next_time() < time {
            last = self.take();
        }
        last
    }

    fn give(&mut self, output: T, time: u64) {
        self.outputs.push((output, time));
        self.now = time + self.case.consumer.pause;
    }

    fn bursts(&mut self, max_len: usize, output: fn(Vec<usize>) -> T) {
        while let Some(first) = self.take() {
            let (mut burst, cutoff) = (vec![first], self.now + self.case.max_wait);
            while burst.len() < max_len {
                let due = cutoff.min(self.now + self.case.period);
                if due <= self.next_time() {
                    self.now = due;
                    break;
                }
                let Some(item) = self.take() else { break };
                burst.push(item);
            }
            self.give(output(burst), self.now);
        }
    }
}

fn weight(item: &usize) -> usize {
    [4, 0, 6, 3, 3, 5, 11, 0, 10, 1, 1, 1, usize::MAX][item % 13]
}

impl Model<'_, Vec<usize>> {
    fn batches(&mut self, max_weight: usize) {
        let is_weighed = max_weight < usize::MAX;
        let total = |batch: &[usize]| {
            let weights = batch.iter().filter(|_| is_weighed).map(weight);
            weights.fold(0, usize::saturating_add)
        };
        let mut left_over = None;
        while let Some((first, taken)) = left_over.or_else(|| Some((self.take()?, self.now))) {
            let takes_ready = left_over.take().is_some() && self.case.max_wait > 0;
            let resumed = self.now;
            let (mut batch, due) = (vec![first], taken + self.case.max_wait);
            while batch.len() < self.case.max_len && total(&batch) < max_weight {
                if due <= self.next_time() && !(takes_ready && self.next_time() == resumed) {
                    self.now = self.now.max(due);
                    break;
                }
                let Some(item) = self.take() else { break };
                batch.push(item);
                if total(&batch) > max_weight {
                    left_over = batch.pop().map(|item| (item, self.now));
                    break;
                }
            }
            self.give(batch, self.now);
        }
    }
}

fn check<S>(operator: fn(Timeline, &Case) -> S, run: fn(&mut Model<S::Item>))
where
    S: FusedStream<Item: PartialEq + std::fmt::Debug + Send> + Send + 'static,
{
    on_paused_clock(async move {
        for case in (0..1000).map(Case::new) {
            let mut model = Model {
                case: &case,
                now: 0,
                taken: 0,
                outputs: Vec::new(),
            };
            run(&mut model);
            let expected: Record<_> = (model.outputs, model.now);
            let stream = operator(timeline(&case.times), &case);
            assert_eq!(case.consumer.record(stream).await, expected, "{case:?}");
        }
    });
}

#[test]
fn debounce_matches_its_model() {
    check(
        |input, case| input.debounce(ms(case.period)).max_wait(ms(case.max_wait)),
        |model| model.bursts(usize::MAX, |burst| burst[burst.len() - 1]),
    );
}

#[test]
fn debounce_batch_matches_its_model() {
    check(
        |input, case| {
            let batches = input.debounce_batch(ms(case.period), case.max_len);
            batches.max_wait(ms(case.max_wait))
        },
        |model| model.bursts(model.case.max_len, |burst| burst),
    );
}

#[test]
fn batch_matches_its_model() {
    check(
        |input, case| input.batch(case.max_len, ms(case.max_wait)),
        |model| model.batches(usize::MAX),
    );
}

#[test]
fn a_batch_with_a_max_weight_matches_its_model() {
    check(
        |input, case| (input.batch(case.max_len, ms(case.max_wait))).max_weight(10, weight),
        |model| model.batches(10),
    );
}

#[test]
fn sample_matches_its_model() {
    check(
        |input, case| input.sample(ms(case.period + 10)),
        |model| {
            let period = model.case.period + 10;
            while let Some(first) = model.take() {
                let tick = (model.now / period + 1) * period;
                let newest = model.last_before(tick).unwrap_or(first);
                if model.next_time() >= tick {
                    model.give(newest, tick);
                }
            }
        },
    );
}

#[test]
fn throttle_leading_matches_its_model() {
    check(
        |input, case| input.throttle_leading(ms(case.period)),
        |model| {
            while let Some(first) = model.take() {
                let closes = model.now + model.case.period;
                model.give(first, model.now);
                model.last_before(closes);
            }
        },
    );
}

#[test]
fn throttle_trailing_matches_its_model() {
    check(
        |input, case| input.throttle_trailing(ms(case.period)),
        |model| {
            while let Some(first) = model.take() {
                let closes = model.now + model.case.period;
                let last = model.last_before(closes).unwrap_or(first);
                model.give(last, closes);
            }
        },
    );
}

#[test]
fn throttle_both_matches_its_model() {
    check(
        |input, case| input.throttle_both(ms(case.period)),
        |model| {
            while let Some(first) = model.take() {
                let mut closes = model.now + model.case.period;
                model.give(first, model.now);
                while let Some(last) = model.last_before(closes) {
                    model.give(last, closes);
                    closes += model.case.period;
                }
            }
        },
    );
}

#[test]
fn idle_timeout_matches_its_model() {
    check(
        |input, case| input.idle_timeout(ms(case.period)),
        |model| {
            while model.next_time() <= model.now + model.case.period {
                let Some(item) = model.take() else { return };
                model.give(Ok(item), model.now);
            }
            model.give(Err(DeadlineExceeded), model.now + model.case.period);
        },
    );
}
