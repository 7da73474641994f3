//! Random calls on the paused clock, against a plain log of every start.
//!
//! Each start is checked against all spans that end with it, and so every span is checked.
//! `WEIRGATE_SEEDS` sets how many limiters are tried.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use fastrand::Rng;
use tokio::task::{JoinHandle, yield_now};
use tokio::time::{Instant, sleep};
use weirgate::{Limiter, Priority, Rate, Rejected, Request};

use crate::starts::{CALLS, Call};
use crate::support::{ms, on_drop, on_paused_clock};

/// Every time is a multiple of this, in ms. Bursts are spaced by two, so they get no slack for the timer.
const TICK: u64 = 50;
const KEYS: u8 = 3;
const HIGHEST_COST: u64 = 6;

#[derive(Debug, Clone, Copy)]
struct Work {
    key: Option<u8>,
    weight: usize,
    cost: u64,
    priority: Priority,
    max_wait: Option<u64>,
    waits_for_room: bool,
    takes: u64,
    came: u64,
}

impl Work {
    fn random(rng: &mut Rng, variety: u8, came: u64) -> Self {
        let mut is_odd = || rng.u8(..8) < variety;
        let odd = [(); 4].map(|()| is_odd());
        let priorities = [Priority::Low, Priority::High];
        Self {
            key: odd[0].then(|| rng.u8(..KEYS)),
            weight: if odd[1] { rng.usize(1..5) } else { 1 },
            cost: if odd[2] { rng.u64(..=HIGHEST_COST) } else { 1 },
            priority: match odd[3] && rng.bool() {
                true => priorities[rng.usize(..2)],
                false => Priority::Normal,
            },
            max_wait: (rng.u8(..4) == 0).then(|| TICK * rng.u64(..20)),
            waits_for_room: rng.u8(..6) == 0,
            takes: TICK * rng.u64(..6),
            came,
        }
    }

    fn request(self, limiter: &Limiter) -> Request<'_> {
        let request = limiter.request().weight(self.weight).cost(self.cost);
        let mut request = request.priority(self.priority);
        if let Some(key) = self.key {
            request = request.key(key);
        }
        if let Some(wait) = self.max_wait {
            request = request.max_wait(ms(wait));
        }
        if self.waits_for_room {
            request = request.wait_for_room();
        }
        request
    }
}

/// Whether `amount` may be spent now, after `spent`, which is times and amounts with the newest first.
fn allows(rate: Rate, now: u64, amount: u64, spent: impl Iterator<Item = (u64, u64)>) -> bool {
    let (period, count) = (rate.period().as_millis() as u64, rate.count());
    let mut sum = amount;
    amount == 0
        || spent.into_iter().all(|(time, amount)| {
            sum += amount;
            let is_spaced = sum <= rate.max_burst() + (now - time) * count / period;
            (now - time >= period || sum <= count) && (rate.max_burst() == count || is_spaced)
        })
}

#[derive(Debug, Default)]
struct Rules {
    limit: usize,
    queue: usize,
    /// The one that `set_rate` changes.
    rate: Option<Rate>,
    burst_rate: Option<Rate>,
    cost_rate: Option<Rate>,
    key_rate: Option<Rate>,
    key_limit: Option<usize>,
    /// `None` stands for the whole limiter.
    paused_until: BTreeMap<Option<u8>, u64>,
}

impl Rules {
    fn random(rng: &mut Rng) -> Self {
        let spaced = |rng: &mut Rng| {
            let count = rng.u64(4..9);
            Rate::new(count, ms(count * 2 * TICK * rng.u64(1..3))).burst(rng.u64(1..4))
        };
        let plain =
            |rng: &mut Rng, least: u64| Rate::new(least + rng.u64(..6), ms(TICK * rng.u64(2..8)));
        Self {
            limit: rng.usize(1..9),
            queue: [0, 2, 8, 64][rng.usize(..4)],
            rate: rng.bool().then(|| plain(rng, 1)),
            burst_rate: (rng.u8(..3) == 0).then(|| spaced(rng)),
            cost_rate: rng.bool().then(|| plain(rng, HIGHEST_COST)),
            key_rate: match rng.u8(..4) {
                0 => Some(spaced(rng)),
                1 => Some(Rate::new(rng.u64(1..3), ms(TICK * rng.u64(2..12)))),
                _ => None,
            },
            key_limit: rng.bool().then(|| rng.usize(1..4)),
            paused_until: BTreeMap::new(),
        }
    }

    fn build(&self) -> Limiter {
        let mut builder = Limiter::builder(self.limit, self.queue);
        for rate in self.rate.into_iter().chain(self.burst_rate) {
            builder = builder.rate(rate);
        }
        if let Some(rate) = self.cost_rate {
            builder = builder.cost_rate(rate);
        }
        if let Some(rate) = self.key_rate {
            builder = builder.key_rate(rate);
        }
        if let Some(limit) = self.key_limit {
            builder = builder.key_limit(limit);
        }
        builder.build()
    }
}

struct Model {
    began: Instant,
    rules: Rules,
    /// By order of arrival.
    waiting: BTreeMap<usize, Work>,
    running: BTreeMap<usize, Work>,
    starts: Vec<(u64, Work)>,
    refusals: Vec<Rejected>,
    withdrawn: u64,
    /// Kept here, since the library would catch a panic in the work.
    faults: Vec<String>,
}

impl Model {
    fn now(&self) -> u64 {
        self.began.elapsed().as_millis() as u64
    }

    fn is_paused(&self, key: Option<u8>) -> bool {
        self.rules.paused_until.get(&key) > Some(&self.now())
    }

    fn has_slots(&self, work: &Work, limit: usize, counts: impl Fn(&Work) -> bool) -> bool {
        let running = self.running.values().filter(|it| counts(it));
        let used: usize = running.map(|it| it.weight).sum();
        used == 0 || used + work.weight <= limit
    }

    fn has_rate(&self, work: &Work, rate: Option<Rate>, amount: impl Fn(&Work) -> u64) -> bool {
        let spent = self.starts.iter().rev().map(|it| (it.0, amount(&it.1)));
        rate.is_none_or(|rate| allows(rate, self.now(), amount(work), spent))
    }

    fn held_by_key(&self, work: &Work) -> Option<&'static str> {
        work.key?;
        let is_own = |it: &Work| it.key == work.key;
        let limit = self.rules.key_limit.unwrap_or(usize::MAX);
        first_failed([
            ("key_limit", self.has_slots(work, limit, is_own)),
            (
                "key_rate",
                self.has_rate(work, self.rules.key_rate, |it| is_own(it).into()),
            ),
            ("pause_key", !self.is_paused(work.key)),
        ])
    }

    fn held_by_limiter(&self, work: &Work) -> Option<&'static str> {
        let rules = &self.rules;
        first_failed([
            ("limit", self.has_slots(work, rules.limit, |_| true)),
            ("rate", self.has_rate(work, rules.rate, |_| 1)),
            ("burst", self.has_rate(work, rules.burst_rate, |_| 1)),
            (
                "cost_rate",
                self.has_rate(work, rules.cost_rate, |it| it.cost),
            ),
            ("pause", !self.is_paused(None)),
        ])
    }

    fn held_by(&self, work: &Work) -> Option<&'static str> {
        self.held_by_key(work).or(self.held_by_limiter(work))
    }

    fn start(&mut self, id: usize) {
        let (work, now) = (self.waiting.remove(&id).unwrap(), self.now());
        let is_late = work.max_wait.is_some_and(|wait| now > work.came + wait);
        if let Some(bound) = self.held_by(&work).or(is_late.then_some("max_wait")) {
            self.faults.push(format!("{work:?} passed {bound}"));
        }
        self.running.insert(id, work);
        self.starts.push((now, work));
    }

    fn refuse(&mut self, id: usize, reason: Rejected) {
        let work = self.waiting.remove(&id).unwrap();
        let is_right = match reason {
            Rejected::TimedOut => work.max_wait == Some(self.now() - work.came),
            Rejected::Full => !work.waits_for_room,
            Rejected::Throttled => !work.waits_for_room || work.max_wait.is_some(),
            _ => false,
        };
        if !is_right || (self.waiting.is_empty() && self.could_have_started(&work)) {
            self.faults.push(format!("{work:?} got {reason:?}"));
        }
        self.refusals.push(reason);
    }

    /// Only a newcomer is judged: a wait may end in the same instant as what held it.
    fn could_have_started(&self, work: &Work) -> bool {
        work.came == self.now() && self.held_by(work).is_none()
    }

    /// Of the keys at the highest priority any may be next, so it is a fault only if all could start.
    fn is_anyone_kept_waiting(&self) -> bool {
        let mut in_order = Vec::from_iter(self.waiting.values());
        in_order.sort_by_key(|it| (it.key, Reverse(it.priority)));
        in_order.dedup_by_key(|it| it.key);
        in_order.retain(|it| self.held_by_key(it).is_none());
        let highest = in_order.iter().map(|it| it.priority).max();
        in_order.retain(|it| Some(it.priority) == highest);
        highest.is_some() && in_order.iter().all(|it| self.held_by_limiter(it).is_none())
    }

    fn check(&mut self, limiter: &Limiter, seed: u64) {
        let now = self.now();
        let is_overdue = |it: &Work| it.max_wait.is_some_and(|wait| it.came + wait <= now);
        let refused = |reason| self.refusals.iter().filter(|it| **it == reason).count() as u64;
        let slots = self.running.values().map(|it| it.weight).sum();
        let ended = (self.starts.len() - self.running.len()) as u64;
        let stats = limiter.stats();
        let totals = stats.totals;
        let untrue = first_failed([
            (
                "nobody waits who could start",
                !self.is_anyone_kept_waiting(),
            ),
            (
                "nobody waits past max_wait",
                !self.waiting.values().any(is_overdue),
            ),
            ("active", stats.active == slots),
            (
                "queued",
                stats.queued == self.waiting.len().min(self.rules.queue),
            ),
            ("ended", totals.completed + totals.aborted == ended),
            ("withdrawn", totals.withdrawn == self.withdrawn),
            ("full", totals.full == refused(Rejected::Full)),
            (
                "throttled",
                totals.throttled == refused(Rejected::Throttled),
            ),
            ("timed_out", totals.timed_out == refused(Rejected::TimedOut)),
        ]);
        self.faults.extend(untrue.map(|it| format!("untrue: {it}")));
        assert!(
            self.faults.is_empty(),
            "seed {seed} at {now}: {:?}\n{:?}\n{stats:?}\nwaiting {:?}\nrunning {:?}",
            self.faults,
            self.rules,
            self.waiting,
            self.running
        );
    }
}

fn first_failed<const N: usize>(tests: [(&'static str, bool); N]) -> Option<&'static str> {
    tests.into_iter().find(|it| !it.1).map(|it| it.0)
}

/// `None` stands for `try_acquire`.
async fn call(
    model: Arc<Mutex<Model>>,
    limiter: Limiter,
    id: usize,
    work: Work,
    call: Option<Call>,
) {
    model.lock().unwrap().waiting.insert(id, work);
    let (on_cancel, in_work) = (model.clone(), model.clone());
    let _withdraw = on_drop(move || {
        let mut model = on_cancel.lock().unwrap();
        model.withdrawn += u64::from(model.waiting.remove(&id).is_some());
    });
    let body = async move {
        in_work.lock().unwrap().start(id);
        let _end = on_drop(move || _ = in_work.lock().unwrap().running.remove(&id));
        sleep(ms(work.takes)).await;
        true
    };
    let request = work.request(&limiter);
    let result = match call {
        Some(call) => call.on(request, body).await,
        None => match request.try_acquire() {
            Ok(_permit) => Ok(_ = body.await),
            Err(reason) => Err(reason),
        },
    };
    if let Err(reason) = result {
        model.lock().unwrap().refuse(id, reason);
    }
}

async fn try_seed(seed: u64) {
    let rng = &mut Rng::with_seed(seed);
    let (rules, variety) = (Rules::random(rng), [0, 1, 4, 7][rng.usize(..4)]);
    let limiter = rules.build();
    let shared = Arc::new(Mutex::new(Model {
        began: Instant::now(),
        rules,
        waiting: BTreeMap::new(),
        running: BTreeMap::new(),
        starts: Vec::new(),
        refusals: Vec::new(),
        withdrawn: 0,
        faults: Vec::new(),
    }));
    let settle_and_check = async || {
        // Each start that ends at once can lead to another, a few turns later.
        // This must not call `stats`, which serves the queue and so would hide a timer that is late.
        let progress = || {
            let model = shared.lock().unwrap();
            (model.starts.len(), model.waiting.len(), model.running.len())
        };
        let mut seen = None;
        while seen.replace(progress()) != Some(progress()) {
            for _ in 0..6 {
                yield_now().await;
            }
        }
        shared.lock().unwrap().check(&limiter, seed);
    };
    let mut calls: Vec<JoinHandle<()>> = Vec::new();
    for _ in 0..200 {
        let now = shared.lock().unwrap().now();
        match rng.u8(..32) {
            0..15 => {
                let mut work = Work::random(rng, variety, now);
                let how = CALLS.get(rng.usize(..4)).copied();
                work.waits_for_room &= how.is_some();
                let call = call(shared.clone(), limiter.clone(), calls.len(), work, how);
                calls.push(tokio::spawn(call));
            }
            15..17 => {
                if let Some(call) = calls.iter().nth_back(rng.usize(..8)) {
                    call.abort();
                }
            }
            17 => {
                let (key, time) = (
                    (rng.u8(..4) > 0).then(|| rng.u8(..KEYS)),
                    TICK * rng.u64(..12),
                );
                let mut model = shared.lock().unwrap();
                let until = model.rules.paused_until.entry(key).or_default();
                *until = (now + time).max(*until);
                match key {
                    Some(key) => limiter.pause_key(key, ms(time)),
                    None => limiter.pause(ms(time)),
                }
            }
            18 => {
                if let Some(rate) = &mut shared.lock().unwrap().rules.rate {
                    *rate = Rate::new(rng.u64(1..8), rate.period());
                    limiter.set_rate(*rate);
                }
            }
            19 => {
                let limit = rng.usize(1..9);
                shared.lock().unwrap().rules.limit = limit;
                limiter.set_limit(limit);
            }
            _ => sleep(ms(TICK)).await,
        }
        settle_and_check().await;
    }
    while !calls.iter().all(JoinHandle::is_finished) {
        sleep(ms(TICK)).await;
        settle_and_check().await;
    }
}

#[test]
fn every_bound_holds_over_every_span_and_nobody_waits_who_could_start() {
    let seeds = std::env::var("WEIRGATE_SEEDS").map_or(100, |it| it.parse().unwrap());
    for seed in 0..seeds {
        on_paused_clock(try_seed(seed));
    }
}
