//! Random calls, checked after each against a model in which every reader has a queue of its own.

use std::collections::VecDeque;
use std::sync::{Arc, Weak};
use std::task::Poll;
use std::{iter, mem};

use fastrand::Rng;
use tokio::time::{Instant, advance};
use weirgate::{Closed, RecvError, Subject, TryEmitError};

use crate::support::{by_hand, ms, on_paused_clock};
use crate::{Item, read_by_hand};

#[derive(Default)]
struct Inbox {
    /// The history, or the value that follows a `Lagged`: never lost, and outside the capacity.
    safe: VecDeque<usize>,
    live: VecDeque<usize>,
    /// Lost, and the reader has not been told yet.
    missed: Vec<usize>,
    skips_lag: bool,
    is_asleep: bool,
}

#[derive(Default)]
struct Model {
    capacity: usize,
    replay: usize,
    max_age: Option<u64>,
    is_lossy: bool,
    history: VecDeque<(usize, Instant)>,
    inboxes: Vec<Inbox>,
    /// The values of waiting emits, oldest first. The first `promised` have been given a place.
    waiting: Vec<usize>,
    promised: usize,
    ending: Option<Option<Item<usize, ()>>>,
    emitted: u64,
    unheard: u64,
    lagged: u64,
}

impl Model {
    fn buffered(&self) -> usize {
        let lengths = self.inboxes.iter().map(|inbox| inbox.live.len());
        lengths.max().unwrap_or(0)
    }

    fn has_room(&self) -> bool {
        self.is_lossy || self.buffered() + self.promised < self.capacity
    }

    fn promise_places(&mut self) {
        while self.promised < self.waiting.len() && (self.has_room() || self.ending.is_some()) {
            self.promised += 1;
        }
    }

    fn remember(&mut self, value: Option<usize>) {
        self.history.extend(value.zip(Some(Instant::now())));
        let excess = self.history.len().saturating_sub(self.replay);
        self.history.drain(..excess);
        self.history
            .retain(|(_, at)| self.max_age.is_none_or(|age| at.elapsed() < ms(age)));
    }

    fn emit(&mut self, value: usize) -> Poll<Result<(), Closed<usize>>> {
        if self.ending.is_some() {
            return Poll::Ready(Err(Closed(value)));
        }
        if !self.has_room() {
            return Poll::Pending;
        }
        self.emitted += 1;
        self.unheard += u64::from(self.inboxes.is_empty());
        self.remember(Some(value));
        for inbox in &mut self.inboxes {
            inbox.live.push_back(value);
            if inbox.live.len() > self.capacity {
                inbox.missed.extend(inbox.live.pop_front());
                self.lagged += 1;
            }
        }
        Poll::Ready(Ok(()))
    }

    /// Takes a waiting emit out of the line, and gives its value.
    fn withdraw(&mut self, index: usize) -> usize {
        self.promised -= usize::from(index < self.promised);
        self.waiting.remove(index)
    }

    fn subscribe(&mut self, skips_lag: bool) {
        self.remember(None);
        self.inboxes.push(Inbox {
            safe: self.history.iter().map(|(value, _)| *value).collect(),
            skips_lag,
            ..Inbox::default()
        });
    }

    fn read(&mut self, index: usize) -> Poll<Option<Item<usize, ()>>> {
        let inbox = &mut self.inboxes[index];
        inbox.is_asleep = false;
        if inbox.safe.is_empty() && !inbox.missed.is_empty() {
            inbox.safe.extend(inbox.live.pop_front());
            let count = mem::take(&mut inbox.missed).len();
            if !inbox.skips_lag {
                return Poll::Ready(Some(Err(RecvError::Lagged(count as u64))));
            }
        }
        if let Some(value) = inbox.safe.pop_front().or_else(|| inbox.live.pop_front()) {
            return Poll::Ready(Some(Ok(value)));
        }
        inbox.is_asleep = true;
        let Some(ending) = self.ending.clone() else {
            return Poll::Pending;
        };
        self.inboxes.remove(index);
        Poll::Ready(ending)
    }

    fn may_hold(&self, value: usize) -> bool {
        let history = self.history.iter().map(|(value, _)| value);
        let inboxes = self
            .inboxes
            .iter()
            .flat_map(|inbox| inbox.safe.iter().chain(&inbox.live).chain(&inbox.missed));
        history
            .chain(inboxes)
            .chain(&self.waiting)
            .any(|held| *held == value)
    }
}

/// Numbers the values, and knows which of them are still alive.
#[derive(Default)]
struct Values {
    made: usize,
    alive: Vec<(usize, Weak<usize>)>,
}

impl Values {
    fn make(&mut self) -> (usize, Arc<usize>) {
        self.made += 1;
        let value = Arc::new(self.made);
        self.alive.push((self.made, Arc::downgrade(&value)));
        (self.made, value)
    }
}

fn random_subject(rng: &mut Rng, values: &mut Values) -> (Subject<Arc<usize>, ()>, Model) {
    let mut model = Model {
        capacity: rng.usize(1..6),
        ..Model::default()
    };
    let mut builder = Subject::builder(model.capacity);
    if rng.bool() {
        model.replay = rng.usize(1..8);
        builder = builder.replay(model.replay);
    }
    if rng.u8(..3) == 0 {
        let (id, value) = values.make();
        model.replay = model.replay.max(1);
        model.remember(Some(id));
        builder = builder.initial(value);
    }
    if model.replay > 0 && rng.bool() {
        builder = builder.max_age(ms(*model.max_age.insert(rng.u64(..20))));
    }
    if rng.u8(..3) == 0 {
        model.is_lossy = true;
        builder = builder.lossy();
    }
    (builder.build(), model)
}

async fn check(seed: u64) {
    let (mut rng, mut values) = (Rng::with_seed(seed), Values::default());
    let (subject, mut model) = random_subject(&mut rng, &mut values);
    let (mut readers, mut emits) = (Vec::new(), Vec::new());
    let plain = |Closed(value): Closed<Arc<usize>>| Closed(*value);
    let reads = rng.u32(5..80);

    for step in 0..200 {
        let at = format!("seed {seed}, step {step}");
        match rng.u32(..60 + reads) {
            0..12 => {
                let (id, value) = values.make();
                let outcome = match subject.try_emit(value) {
                    Ok(()) => Poll::Ready(Ok(())),
                    Err(TryEmitError::Full(_)) => Poll::Pending,
                    Err(TryEmitError::Closed(value)) => Poll::Ready(Err(Closed(*value))),
                };
                assert_eq!(outcome, model.emit(id), "{at}");
            }
            12..26 => {
                let (id, value) = values.make();
                let mut emit = by_hand(subject.emit(value));
                let outcome = emit.poll().map_err(plain);
                assert_eq!(outcome, model.emit(id), "{at}");
                if outcome.is_pending() {
                    emits.push(emit);
                    model.waiting.push(id);
                }
            }
            26..40 if !emits.is_empty() => {
                let among = if rng.bool() {
                    model.promised.max(1)
                } else {
                    emits.len()
                };
                let index = rng.usize(..among);
                let outcome = emits[index].poll().map_err(plain);
                assert_eq!(outcome.is_ready(), index < model.promised, "{at}");
                if outcome.is_ready() {
                    emits.remove(index);
                    let id = model.withdraw(index);
                    assert_eq!(outcome, model.emit(id), "{at}");
                }
            }
            40..45 if !emits.is_empty() => {
                let index = rng.usize(..emits.len());
                emits.remove(index);
                model.withdraw(index);
            }
            45..49 if readers.len() < 4 => {
                let (reader, skips_lag) = (subject.subscribe(), rng.bool());
                readers.push(read_by_hand(if skips_lag {
                    reader.skip_lag()
                } else {
                    reader
                }));
                model.subscribe(skips_lag);
            }
            49..53 if !readers.is_empty() => {
                let index = rng.usize(..readers.len());
                readers.remove(index);
                model.inboxes.remove(index);
            }
            53..57 => advance(ms(rng.u64(..8))).await,
            57..59 => {
                model.remember(None);
                let latest = model.history.back().map(|(value, _)| *value);
                let seen = if rng.bool() {
                    subject.latest()
                } else {
                    subject.reader().latest()
                };
                assert_eq!(seen.map(|value| *value), latest, "{at}");
            }
            59 if step > 100 => {
                let (is_first, ending) = if rng.bool() {
                    (subject.complete(), None)
                } else {
                    (subject.fail(()), Some(Err(RecvError::Failed(()))))
                };
                assert_eq!(is_first, model.ending.is_none(), "{at}");
                model.ending.get_or_insert(ending);
            }
            60.. if !readers.is_empty() => {
                let index = rng.usize(..readers.len());
                let item = readers[index].poll().map_ok(|value| *value);
                assert_eq!(item, model.read(index), "{at}");
                if model.inboxes.len() < readers.len() {
                    readers.remove(index);
                }
            }
            _ => {}
        }
        model.promise_places();

        for (index, emit) in emits.iter().enumerate() {
            assert_eq!(emit.is_woken(), index < model.promised, "{at}");
        }
        for (reader, inbox) in iter::zip(&readers, &model.inboxes) {
            let has_news = !inbox.live.is_empty() || model.ending.is_some();
            assert_eq!(reader.is_woken(), inbox.is_asleep && has_news, "{at}");
        }
        values.alive.retain(|(_, value)| value.strong_count() > 0);
        for (id, _) in &values.alive {
            assert!(model.may_hold(*id), "{at}: {id} was not dropped");
        }
        let stats = subject.stats();
        assert_eq!(
            (
                stats.subscribers,
                stats.buffered,
                stats.waiting,
                stats.closed
            ),
            (
                readers.len(),
                model.buffered(),
                emits.len() - model.promised,
                model.ending.is_some()
            ),
            "{at}"
        );
        assert_eq!(
            (stats.emitted, stats.unheard, stats.lagged),
            (model.emitted, model.unheard, model.lagged),
            "{at}"
        );
    }
}

#[test]
fn random_calls_agree_with_the_model() {
    on_paused_clock(async {
        for seed in 0..1000 {
            check(seed).await;
        }
    });
}
