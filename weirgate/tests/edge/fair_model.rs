//! Random calls on a limiter and on a list that is searched afresh for each decision.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};
use std::iter::repeat_n;
use std::ops::RangeInclusive;
use std::task::Poll;

use fastrand::Rng;
use futures::FutureExt;
use futures::future::BoxFuture;
use tokio::sync::oneshot;
use tokio::time::sleep;
use weirgate::Priority::{High, Low, Normal};
use weirgate::{Limiter, Priority, Rejected, TaskError};

use crate::support::{ByHand, Probe, by_hand, ms, on_paused_clock};

#[derive(Debug, Clone, Copy, PartialEq)]
struct Work {
    id: usize,
    weight: usize,
    priority: Priority,
    key: Option<u8>,
}

#[derive(Debug, Default)]
struct Model {
    limit: usize,
    capacity: usize,
    running: Vec<Work>,
    waiting: Vec<Work>,
    evicted: Vec<usize>,
    turns: u64,
    last_turn: HashMap<Option<u8>, u64>,
}

impl Model {
    fn active(&self) -> usize {
        self.running.iter().map(|work| work.weight).sum()
    }

    fn slots(&self, key: Option<u8>) -> usize {
        let own = self.running.iter().filter(|work| work.key == key);
        own.map(|work| work.weight).sum()
    }

    fn next(&self) -> Option<Work> {
        let next = self.waiting.iter().copied().min_by_key(|work| {
            let (slots, turn) = (self.slots(work.key), self.last_turn[&work.key]);
            (Reverse(work.priority), slots, turn, work.id)
        });
        next.filter(|work| self.running.is_empty() || self.active() + work.weight <= self.limit)
    }

    fn loser(&self) -> Option<Work> {
        let loser = self.waiting.iter().copied().max_by_key(|work| {
            let is_alike = |other: &&Work| (other.key, other.priority) == (work.key, work.priority);
            let size = self.slots(work.key) + self.waiting.iter().filter(is_alike).count();
            (Reverse(work.priority), size, work.id)
        });
        loser.filter(|_| self.waiting.len() > self.capacity)
    }

    fn arrive(&mut self, work: Work) {
        self.last_turn.entry(work.key).or_insert(self.turns);
        self.waiting.push(work);
    }

    fn remove(&mut self, id: usize) {
        self.running.retain(|work| work.id != id);
        self.waiting.retain(|work| work.id != id);
    }

    fn settle(&mut self) {
        loop {
            if let Some(work) = self.next() {
                self.remove(work.id);
                self.running.push(work);
                self.turns += 1;
                self.last_turn.insert(work.key, self.turns);
            } else if let Some(work) = self.loser() {
                self.remove(work.id);
                self.evicted.push(work.id);
            } else {
                break;
            }
        }
        let all = || self.running.iter().chain(&self.waiting);
        self.last_turn
            .retain(|key, _| all().any(|work| work.key == *key));
        // With only plain work left, and none of it waiting, past turns are forgotten.
        let is_plain = |work: &Work| (work.weight, work.priority, work.key) == (1, Normal, None);
        if self.waiting.is_empty() && all().all(is_plain) {
            for turn in self.last_turn.values_mut() {
                *turn = self.turns;
            }
        }
    }
}

struct Call {
    future: ByHand<BoxFuture<'static, Result<(), TaskError>>>,
    probe: Probe,
    finish: Option<oneshot::Sender<()>>,
    outcome: Poll<Result<(), TaskError>>,
}

impl Call {
    fn start(limiter: Limiter, work: Work, form: u8) -> Self {
        let (finish, finished) = oneshot::channel();
        let probe = Probe::default();
        let body = probe.watch(finished.map(drop));
        let future = async move {
            let request = limiter.request();
            let request = request.weight(work.weight).priority(work.priority);
            let request = work.key.map_or(request, |key| request.key(key));
            let is_plain = (work.weight, work.priority, work.key) == (1, Normal, None);
            match form {
                0 if is_plain => limiter.submit(body).await,
                0 => request.submit(body).await,
                1 => Ok(request.run(body).await?),
                _ => {
                    let _permit = request.acquire().await?;
                    body.map(Ok).await
                }
            }
        };
        let mut future = by_hand(future.boxed());
        Self {
            outcome: future.poll(),
            future,
            probe,
            finish: Some(finish),
        }
    }

    fn poll_if_woken(&mut self) {
        if self.outcome.is_pending() && self.future.is_woken() {
            self.outcome = self.future.poll();
        }
    }
}

fn random_work(id: usize, rng: &mut Rng, plain_share: f32, keys: u8) -> Work {
    let (weight, priority, key) = match rng.f32() < plain_share {
        true => (1, Normal, None),
        false => (
            [1, 1, 1, 2, 3, 6][rng.usize(..6)],
            [Low, Normal, Normal, High][rng.usize(..4)],
            rng.u8(..=keys).checked_sub(1),
        ),
    };
    Work {
        id,
        weight,
        priority,
        key,
    }
}

struct Game {
    capacity: RangeInclusive<usize>,
    keys: u8,
    /// Stretches of play: the number of steps, and the chance that a step is an arrival.
    phases: &'static [(usize, f32)],
}

async fn play(seed: u64, game: &Game) {
    let mut rng = Rng::with_seed(seed);
    let mut model = Model {
        limit: rng.usize(1..=5),
        capacity: rng.usize(game.capacity.clone()),
        ..Model::default()
    };
    let limiter = Limiter::new(model.limit, model.capacity);
    let plain_share = [0.0, 0.5, 0.9][rng.usize(..3)];
    let mut calls = BTreeMap::new();

    let phases = game.phases.iter();
    let chances = phases.flat_map(|&(steps, chance)| repeat_n(chance, steps));
    for (step, arrival_chance) in chances.enumerate() {
        match rng.u8(..6) {
            _ if rng.f32() < arrival_chance => {
                let work = random_work(step, &mut rng, plain_share, game.keys);
                model.arrive(work);
                calls.insert(step, Call::start(limiter.clone(), work, rng.u8(..3)));
            }
            0..=2 if !model.running.is_empty() => {
                let id = model.running[rng.usize(..model.running.len())].id;
                model.remove(id);
                let mut call = calls.remove(&id).unwrap();
                call.finish = None;
                call.poll_if_woken();
                sleep(ms(1)).await;
                call.poll_if_woken();
                assert_eq!(call.outcome, Poll::Ready(Ok(())), "seed {seed}, call {id}");
            }
            3..=4 if !calls.is_empty() => {
                let id = *rng.choice(calls.keys()).unwrap();
                model.remove(id);
                calls.remove(&id);
            }
            5 => {
                model.limit = rng.usize(1..=5);
                limiter.set_limit(model.limit);
            }
            _ => {}
        }
        model.settle();
        sleep(ms(1)).await;

        let stats = limiter.stats();
        assert_eq!(
            (stats.active, stats.queued, stats.totals.full as usize),
            (model.active(), model.waiting.len(), model.evicted.len()),
            "seed {seed}, step {step}: {model:#?}"
        );
        // The others stay unpolled, so that some are cancelled before they learn their fate.
        calls.retain(|id, call| {
            if rng.bool() {
                return true;
            }
            call.poll_if_woken();
            let expected = if model.evicted.contains(id) {
                Poll::Ready(Err(Rejected::Full.into()))
            } else {
                Poll::Pending
            };
            let is_running = model.running.iter().any(|work| work.id == *id);
            assert_eq!(
                (&call.outcome, call.probe.was_started()),
                (&expected, is_running),
                "seed {seed}, step {step}, call {id}: {model:#?}"
            );
            call.outcome.is_pending()
        });
    }
    drop(calls);
    limiter.idle().await;
}

#[test]
fn the_fair_queue_decides_as_a_simple_model_does() {
    let game = Game {
        capacity: 0..=6,
        keys: 3,
        phases: &[(150, 0.5)],
    };
    on_paused_clock(async move {
        for seed in 0..300 {
            play(seed, &game).await;
        }
    });
}

#[test]
fn the_model_holds_as_many_keys_flood_the_queue_and_leave() {
    on_paused_clock(async {
        for seed in 0..24 {
            let game = Game {
                capacity: 80..=100,
                keys: [2, 12, 255, 255][seed as usize % 4],
                phases: &[(220, 0.9), (200, 0.15), (200, 0.85)],
            };
            play(seed, &game).await;
        }
    });
}
