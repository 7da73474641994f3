//! Random calls, checked step by step against the simplest limiter that could be right.
//! `WEIRGATE_SEED=n` replays one seed.

use std::collections::{BTreeMap, VecDeque};

use futures::FutureExt;
use futures::future::BoxFuture;
use tokio::sync::oneshot;
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep};
use weirgate::{Limiter, Rejected, TaskError, Totals};

use crate::support::*;

#[derive(Clone, Copy, Debug, PartialEq)]
enum State {
    Queued,
    Running,
    Ended(Result<(), Rejected>),
}

#[derive(Default)]
struct Model {
    limit: usize,
    capacity: usize,
    closed: bool,
    running: Vec<usize>,
    /// Each waiter and its deadline.
    queue: VecDeque<(usize, Option<Instant>)>,
    ended: BTreeMap<usize, Result<(), Rejected>>,
    totals: Totals,
}

impl Model {
    fn arrive(&mut self, id: usize, deadline: Option<Instant>) {
        if self.closed {
            self.reject(id, Rejected::Closed);
        } else if self.running.len() < self.limit {
            self.running.push(id);
        } else if self.queue.len() < self.capacity {
            self.queue.push_back((id, deadline));
        } else {
            self.reject(id, Rejected::Full);
        }
    }

    fn reject(&mut self, id: usize, why: Rejected) {
        self.ended.insert(id, Err(why));
        *match why {
            Rejected::Full => &mut self.totals.full,
            Rejected::Closed => &mut self.totals.closed,
            Rejected::Cancelled => &mut self.totals.cancelled,
            _ => &mut self.totals.timed_out,
        } += 1;
    }

    fn remove(&mut self, id: usize) {
        self.running.retain(|&other| other != id);
        self.queue.retain(|&(other, _)| other != id);
    }

    fn serve_queue(&mut self) {
        while let Some(&(id, deadline)) = self.queue.front() {
            if self.closed {
                self.reject(id, Rejected::Cancelled);
            } else if self.running.len() < self.limit {
                self.running.push(id);
            } else if deadline.is_some_and(|deadline| deadline <= Instant::now() + STEP / 2) {
                self.reject(id, Rejected::TimedOut);
            } else {
                break;
            }
            self.queue.pop_front();
        }
    }

    fn state(&self, id: usize) -> State {
        match self.ended.get(&id) {
            Some(&outcome) => State::Ended(outcome),
            None if self.running.contains(&id) => State::Running,
            None => State::Queued,
        }
    }
}

/// The time from one call to the next. Waits end in the middle of a step, so there are no ties.
const STEP: std::time::Duration = ms(10);

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    TryRun,
    Submit,
    Acquire,
}

/// A real call, on a task of its own. Its work ends when told whether to succeed.
struct Call {
    kind: Kind,
    work: Probe,
    finish: Option<oneshot::Sender<Result<(), ()>>>,
    caller: JoinHandle<Result<(), Rejected>>,
}

impl Call {
    fn start(limiter: Limiter, kind: Kind) -> Self {
        let (finish, finished) = oneshot::channel::<Result<(), ()>>();
        let work = Probe::default();
        let job = work.watch(async {
            match finished.await {
                Ok(verdict) => verdict,
                Err(_) => std::future::pending().await,
            }
        });
        let call: BoxFuture<_> = match kind {
            Kind::TryRun => Box::pin(async move { limiter.try_run(job).await.map(drop) }),
            Kind::Submit => Box::pin(limiter.submit(job).map(|outcome| match outcome {
                Err(TaskError::Rejected(why)) => Err(why),
                other => Ok(_ = other.unwrap()),
            })),
            Kind::Acquire => Box::pin(async move {
                let permit = limiter.acquire().await?;
                if job.await.is_err() {
                    permit.fail();
                }
                Ok(())
            }),
        };
        Self {
            kind,
            work,
            finish: Some(finish),
            caller: tokio::spawn(call),
        }
    }

    fn state(&mut self) -> State {
        if self.caller.is_finished() {
            State::Ended(
                futures::executor::block_on(tokio::task::unconstrained(&mut self.caller)).unwrap(),
            )
        } else if self.work.was_started() {
            State::Running
        } else {
            State::Queued
        }
    }
}

async fn check(seed: u64) {
    let mut rng = fastrand::Rng::with_seed(seed);
    let mut model = Model {
        limit: rng.usize(1..=4),
        capacity: rng.usize(0..=6),
        ..Model::default()
    };
    let max_wait = rng.bool().then(|| STEP * rng.u32(1..20) + STEP / 2);
    let limiter = match max_wait {
        Some(wait) => Limiter::builder(model.limit, model.capacity)
            .max_wait(wait)
            .build(),
        None => Limiter::new(model.limit, model.capacity),
    };
    let mut calls = BTreeMap::<usize, Call>::new();

    for step in 0..200 {
        match rng.u8(..100) {
            0..50 => {
                let kind = rng
                    .choice([Kind::TryRun, Kind::Submit, Kind::Acquire])
                    .unwrap();
                calls.insert(step, Call::start(limiter.clone(), kind));
                model.arrive(step, max_wait.map(|wait| Instant::now() + wait));
            }
            50..75 if let Some(&id) = rng.choice(&model.running) => {
                let call = calls.get_mut(&id).unwrap();
                let fails = call.kind != Kind::Submit && rng.bool();
                call.finish
                    .take()
                    .unwrap()
                    .send(if fails { Err(()) } else { Ok(()) })
                    .unwrap();
                model.totals.failed += u64::from(fails);
                model.totals.completed += u64::from(!fails);
                model.remove(id);
                model.ended.insert(id, Ok(()));
            }
            75..92 if let Some(&id) = rng.choice(calls.keys()) => {
                let call = calls.remove(&id).unwrap();
                call.caller.abort();
                match (model.state(id), call.kind) {
                    (State::Queued, _) => model.totals.withdrawn += 1,
                    // A permit cannot tell why it was dropped.
                    (_, Kind::Acquire) => model.totals.completed += 1,
                    _ => model.totals.aborted += 1,
                }
                model.remove(id);
            }
            92..98 => {
                model.limit = rng.usize(1..=5);
                limiter.set_limit(model.limit);
            }
            98.. if step > 120 => {
                model.closed = true;
                limiter.close();
            }
            _ => {}
        }
        model.serve_queue();
        sleep(STEP).await;

        let at = format!("seed {seed}, step {step}");
        calls.retain(|&id, call| {
            let state = call.state();
            assert_eq!(state, model.state(id), "call {id}, {at}");
            !matches!(state, State::Ended(_))
        });
        let (stats, active, queued) = (limiter.stats(), model.running.len(), model.queue.len());
        assert_eq!(
            (stats.limit, stats.closed),
            (model.limit, model.closed),
            "{at}"
        );
        assert_eq!((stats.active, stats.queued), (active, queued), "{at}");
        assert_eq!(
            stats.remaining_active,
            model.limit.saturating_sub(active),
            "{at}"
        );
        assert_eq!(stats.remaining_queue, model.capacity - queued, "{at}");
        assert_eq!(stats.totals, model.totals, "{at}");
        assert_eq!(
            by_hand(limiter.idle()).poll().is_ready(),
            active == 0,
            "{at}"
        );
    }
}

#[test]
fn the_limiter_agrees_with_a_simple_model() {
    let seeds = match std::env::var("WEIRGATE_SEED") {
        Ok(seed) => vec![seed.parse().expect("WEIRGATE_SEED is a number")],
        Err(_) => (0..200).map(|_| fastrand::u64(..)).collect(),
    };
    for seed in seeds {
        println!("seed {seed}");
        on_paused_clock(check(seed));
    }
}
