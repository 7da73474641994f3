//! Random delays, failures and drops, with order, limit and window checked at every step.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use fastrand::Rng;
use futures::{StreamExt, stream};
use tokio::task::yield_now;
use weirgate::timeout;

use crate::fan_out_forms::*;
use crate::support::*;

#[derive(Default)]
struct Log {
    pulled: usize,
    running: BTreeSet<usize>,
    ended: Vec<usize>,
    has_ended: BTreeSet<usize>,
    first_failure: Option<usize>,
    handed_on: Vec<usize>,
}

struct Trial {
    seed: u64,
    plan: Plan,
    count: usize,
    /// The longest pause of the input, an item and the consumer.
    pauses: [u64; 3],
    failing: Vec<usize>,
    dropped_after: Option<u64>,
    is_paused: bool,
    log: Mutex<Log>,
}

impl Trial {
    fn new(form: Form, seed: u64, is_paused: bool) -> Self {
        let mut random = Rng::with_seed(seed);
        let mut pick = |options: &[usize]| options[random.usize(..options.len())];
        let plan = Plan {
            form,
            limit: pick(&[1, 2, 3, 8, 70, usize::MAX]),
            window: Some(pick(&[0, 0, 0, 1, 2, 5, 100, usize::MAX])).filter(|window| *window > 0),
            is_ordered: pick(&[0, 1]) == 1,
            keys: pick(&[1, 3, 50]),
        };
        // The longest lets a stream find its pace.
        let count = pick(&[1, 5, 40, 40, 150, 150, 900]);
        let pauses = [pick(&[0, 0, 2]), pick(&[0, 2, 12]), pick(&[0, 0, 5])];
        let can_fail = FALLIBLE.contains(&form) || SPAWNED.contains(&form);
        let failures = if can_fail { pick(&[0, 0, 3]) } else { 0 };
        Self {
            seed,
            plan,
            count,
            pauses: pauses.map(|pause| pause as u64),
            failing: (0..failures).map(|_| random.usize(..count)).collect(),
            dropped_after: (random.u8(..4) == 0).then(|| random.u64(..60)),
            is_paused,
            log: Mutex::default(),
        }
    }

    async fn wait(&self, steps: u64) {
        if self.is_paused && steps > 0 {
            return tokio::time::sleep(ms(steps)).await;
        }
        for _ in 0..steps {
            yield_now().await;
        }
    }

    async fn pause(&self, role: usize, n: usize) {
        let mut random = Rng::with_seed(self.seed << 32 | (n * 3 + role) as u64);
        self.wait(random.u64(..=self.pauses[role])).await;
    }

    fn pulled(&self) {
        let Plan {
            form,
            limit,
            window,
            is_ordered,
            ..
        } = self.plan;
        let mut log = self.log.lock().unwrap();
        log.pulled += 1;
        let handed_on = log.handed_on.len();
        let in_turn = (handed_on..)
            .take_while(|n| log.has_ended.contains(n))
            .count();
        if !WITH_CONSUMER.contains(&form) {
            let collected = if is_ordered { in_turn } else { log.ended.len() };
            assert!(
                log.pulled - collected <= window.unwrap_or(usize::MAX),
                "window"
            );
            return;
        }
        // A stream takes the next item while its result is on the way out.
        let leaving = usize::from(SPAWNED.contains(&form));
        let window = window.unwrap_or(limit.saturating_mul(16));
        assert!(
            log.pulled - handed_on <= window.saturating_add(leaving),
            "window"
        );
        if IN_TASK.contains(&form) {
            let takeable = if is_ordered {
                in_turn
            } else {
                log.ended.len() - handed_on
            };
            assert!(takeable < limit, "the consumer is behind");
        }
    }

    fn start(self: Arc<Self>, n: usize) -> impl Future<Output = Numbered> {
        let mut log = self.log.lock().unwrap();
        assert!(
            log.running.insert(n) && !log.has_ended.contains(&n),
            "started twice"
        );
        assert!(log.running.len() <= self.plan.limit, "limit");
        if IN_TASK.contains(&self.plan.form) {
            assert_eq!(log.first_failure, None, "started after a failure");
        }
        if self.plan.form == Form::MapPerKey && n >= self.plan.keys {
            assert!(log.has_ended.contains(&(n - self.plan.keys)), "key order");
        }
        drop(log);
        let trial = self.clone();
        let running = on_drop(move || _ = trial.log.lock().unwrap().running.remove(&n));
        async move {
            let _running = running;
            self.pause(1, n).await;
            let mut log = self.log.lock().unwrap();
            log.ended.push(n);
            log.has_ended.insert(n);
            if self.failing.contains(&n) {
                log.first_failure.get_or_insert(n);
                return Err(n);
            }
            Ok(n)
        }
    }

    async fn run(self: Arc<Self>) {
        let (source, mapper, consumer) = (self.clone(), self.clone(), self.clone());
        let input = stream::iter(0..self.count).then(move |n| {
            let trial = source.clone();
            async move {
                trial.pause(0, n).await;
                trial.pulled();
                n
            }
        });
        let consume = move |n| {
            let trial = consumer.clone();
            trial.log.lock().unwrap().handed_on.push(n);
            async move { trial.pause(2, n).await }
        };
        let work = self
            .plan
            .run(input, move |n| mapper.clone().start(n), consume);
        let owner = timeout(std::time::Duration::MAX, async {
            tokio::select! {
                biased;
                result = work => Some(result),
                () = self.wait(self.dropped_after.unwrap_or(0)), if self.dropped_after.is_some() => None,
            }
        });
        self.check(owner.await.unwrap());
    }

    fn check(&self, result: Option<Result<Vec<usize>, usize>>) {
        let log = self.log.lock().unwrap();
        let is_in_task = IN_TASK.contains(&self.plan.form);
        assert!(log.running.is_empty(), "items outlived their owner");
        let mut values = match &result {
            Some(Ok(values)) => {
                assert_eq!((values.len(), log.first_failure), (self.count, None));
                values.clone()
            }
            Some(Err(n)) => {
                assert!(self.failing.contains(n));
                assert!(!is_in_task || log.first_failure == Some(*n));
                log.handed_on.clone()
            }
            None => log.handed_on.clone(),
        };
        if self.plan.is_ordered {
            assert_eq!(Ok(values.clone()), in_order(values.len()));
        } else if is_in_task || self.is_paused {
            assert_eq!(values, log.ended[..values.len()]);
        }
        values.sort_unstable();
        assert!(values.is_sorted_by(|a, b| a < b), "handed on twice");
        assert!(values.iter().all(|n| log.has_ended.contains(n)));
    }
}

async fn trials(form: Form, count: u64, is_paused: bool) {
    for seed in 0..count {
        let trial = Trial::new(form, seed, is_paused);
        let plan = trial.plan;
        let passed = tokio::spawn(Arc::new(trial).run()).await.is_ok();
        assert!(passed, "seed {seed}: {plan:?}");
    }
}

#[test]
fn every_form_keeps_its_order_and_bounds_on_the_paused_clock() {
    each_paused(ALL, |form| trials(form, 100, true));
}

#[test]
fn every_form_keeps_its_order_and_bounds_on_both_runtimes() {
    each(ALL, |form| trials(form, 50, false));
}
