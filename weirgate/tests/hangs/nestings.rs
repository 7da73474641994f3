//! Random nestings over several limiters and pools. A failure prints its seed and its plan.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use fastrand::Rng;
use futures::future::{BoxFuture, join_all};
use futures::{FutureExt, StreamExt, stream};
use tokio::runtime::Handle;
use weirgate::{Deferred, FlowExt, Limiter, Pool, Rejected, TaskError, TaskGroup};
use weirgate::{fan_out, scope, timeout};

use crate::events::{on_both_flavours, sleep};

const SEEDS: u64 = 60;
const LIMITERS: usize = 3;
/// The limiters, and then the pools.
const LEVELS: usize = LIMITERS + 2;
/// Long enough for the holders around it to be searched for a deadlock.
const LONG_WORK: u64 = 1_600;

#[derive(Debug, Clone)]
enum Plan {
    Work { millis: u64 },
    Hold(Slot, Box<Plan>),
    Await(Wrapper, Box<Plan>),
    All(Runner, Vec<Plan>),
}

#[derive(Debug, Clone, Copy)]
enum Slot {
    Run(usize),
    Submit(usize),
    Pool(usize),
}

#[derive(Debug, Clone, Copy)]
enum Wrapper {
    GroupTask,
    Deferred,
    Timeout,
}

#[derive(Debug, Clone, Copy)]
enum Runner {
    Join,
    Fork { limit: usize },
    Spawn { limit: usize },
    FanOut { limit: usize },
    Map { limit: usize },
}

struct Planner {
    rng: Rng,
    /// Entering the levels in rising order rules out a cycle.
    is_ordered: bool,
    has_long_work: bool,
}

impl Planner {
    fn plan(&mut self, depth: usize, lowest: usize) -> Plan {
        let Some(depth) = depth.checked_sub(1) else {
            let is_long = !self.has_long_work && self.rng.u8(..3) == 0;
            self.has_long_work |= is_long;
            let millis = if is_long {
                LONG_WORK
            } else {
                self.rng.u64(..20)
            };
            return Plan::Work { millis };
        };
        match self.rng.u8(..8) {
            0..5 if lowest < LEVELS => {
                let level = self.rng.usize(lowest..LEVELS);
                let slot = match level.checked_sub(LIMITERS) {
                    Some(pool) => Slot::Pool(pool),
                    None if self.rng.bool() => Slot::Run(level),
                    None => Slot::Submit(level),
                };
                let lowest = if self.is_ordered { level + 1 } else { 0 };
                Plan::Hold(slot, Box::new(self.plan(depth, lowest)))
            }
            0..6 => {
                let wrappers = [Wrapper::GroupTask, Wrapper::Deferred, Wrapper::Timeout];
                let wrapper = self.rng.choice(wrappers).unwrap();
                Plan::Await(wrapper, Box::new(self.plan(depth, lowest)))
            }
            _ => self.several(depth, lowest),
        }
    }

    fn several(&mut self, depth: usize, lowest: usize) -> Plan {
        let limit = self.rng.usize(1..=3);
        let runners = [
            Runner::Join,
            Runner::Fork { limit },
            Runner::Spawn { limit },
            Runner::FanOut { limit },
            Runner::Map { limit },
        ];
        let (runner, count) = (self.rng.choice(runners).unwrap(), self.rng.usize(2..=3));
        Plan::All(
            runner,
            (0..count).map(|_| self.plan(depth, lowest)).collect(),
        )
    }
}

struct World {
    limiters: [Limiter; LIMITERS],
    pools: [Pool; LEVELS - LIMITERS],
    group: TaskGroup,
    refusals: AtomicUsize,
}

impl World {
    fn run(self: Arc<Self>, plan: Plan) -> BoxFuture<'static, ()> {
        let run = async move {
            match plan {
                Plan::Work { millis } => sleep(millis).await,
                Plan::Hold(slot, inner) => self.hold(slot, self.clone().run(*inner)).await,
                Plan::Await(wrapper, inner) => self.wrap(wrapper, self.clone().run(*inner)).await,
                Plan::All(runner, parts) => {
                    all(
                        runner,
                        parts.into_iter().map(|it| self.clone().run(it)).collect(),
                    )
                    .await
                }
            }
        };
        run.boxed()
    }

    async fn hold(&self, slot: Slot, work: BoxFuture<'static, ()>) {
        let held = match slot {
            Slot::Run(n) => self.limiters[n].run(work).await.map_err(TaskError::from),
            Slot::Submit(n) => self.limiters[n].submit(work).await,
            Slot::Pool(n) => self.pools[n].run(|| Handle::current().block_on(work)).await,
        };
        if let Err(error) = held {
            assert_eq!(error, Rejected::Deadlock.into());
            self.refusals.fetch_add(1, Relaxed);
        }
    }

    async fn wrap(&self, wrapper: Wrapper, work: BoxFuture<'static, ()>) {
        match wrapper {
            Wrapper::GroupTask => self.group.spawn(work).await.unwrap(),
            Wrapper::Deferred => Deferred::new(work).await.unwrap(),
            Wrapper::Timeout => timeout(Duration::from_secs(600), work).await.unwrap(),
        }
    }
}

async fn all(runner: Runner, parts: Vec<BoxFuture<'static, ()>>) {
    let ok = |part: BoxFuture<'static, ()>| part.map(Ok::<(), ()>).boxed();
    match runner {
        Runner::Join => drop(join_all(parts).await),
        Runner::Fork { limit } | Runner::Spawn { limit } => {
            let children = scope(|s| async move {
                for part in parts {
                    match runner {
                        Runner::Fork { .. } => s.fork(ok(part)),
                        _ => s.spawn(ok(part)),
                    };
                }
                Ok(())
            });
            children.limit(limit).await.unwrap();
        }
        Runner::FanOut { limit } => {
            let items = fan_out(parts, limit, ok).try_collect().boxed();
            items.await.unwrap();
        }
        Runner::Map { limit } => {
            let items = stream::iter(parts)
                .map_concurrent(limit, ok)
                .count()
                .boxed();
            items.await;
        }
    }
}

/// Runs one nesting to its end, and gives the number of refusals.
async fn refusals_of(seed: u64, is_ordered: bool) -> usize {
    let mut rng = Rng::with_seed(seed);
    let world = Arc::new(World {
        limiters: std::array::from_fn(|_| Limiter::new(rng.usize(1..=2), 1_000)),
        pools: std::array::from_fn(|_| Pool::blocking(rng.usize(1..=2), 1_000)),
        group: TaskGroup::new(),
        refusals: AtomicUsize::new(0),
    });
    let mut planner = Planner {
        rng,
        is_ordered,
        has_long_work: false,
    };
    let plan = planner.several(4, 0);
    let run = tokio::spawn(world.clone().run(plan.clone()));
    let Ok(ended) = tokio::time::timeout(Duration::from_secs(18), run).await else {
        // The runtime's drop would wait for ever for a pool job that is stuck.
        world.limiters.iter().for_each(Limiter::close);
        world.pools.iter().for_each(Pool::close);
        panic!("seed {seed} hung: {plan:?}");
    };
    ended.unwrap();

    let refusals = world.refusals.load(Relaxed);
    assert!(
        !is_ordered || refusals == 0,
        "seed {seed} was refused: {plan:?}"
    );
    let stats = world.limiters.iter().map(Limiter::stats);
    let stats = stats.chain(world.pools.iter().map(Pool::stats));
    let counted: u64 = stats.map(|it| it.totals.deadlock).sum();
    assert_eq!(counted, refusals as u64, "seed {seed}: {plan:?}");
    refusals
}

#[test]
fn every_nesting_ends() {
    on_both_flavours(async || {
        let refusals = join_all((0..SEEDS).map(|seed| refusals_of(seed, false))).await;
        let deadlocked = refusals.iter().filter(|&&count| count > 0).count();
        assert!(deadlocked >= 10, "only {deadlocked} had a deadlock");
    });
}

#[test]
fn a_nesting_that_is_free_of_cycles_is_never_refused() {
    on_both_flavours(async || {
        join_all((0..SEEDS).map(|seed| refusals_of(seed, true))).await;
    });
}
