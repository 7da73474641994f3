//! Clients, a limiter and a backend, stepped by hand on the paused clock.

use std::collections::{BTreeMap, VecDeque};
use std::pin::Pin;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use tokio::task::coop::unconstrained;
use weirgate::{Acquire, Limiter, Permit};

#[derive(Clone, Copy)]
pub enum Load {
    /// Each calls again as soon as it has an answer.
    Clients(usize),
    /// Calls a second, at random, whatever becomes of them.
    Rate(f64),
}

/// What a stretch of time looked like.
#[derive(Debug, Default)]
pub struct Report {
    pub lowest: usize,
    pub highest: usize,
    pub mean_limit: f64,
    /// Successes a second.
    pub goodput: f64,
    pub completed: u64,
    pub failed: u64,
    pub refused: u64,
}

impl Report {
    /// The share of the calls that got a slot and did not succeed.
    pub fn failure_share(&self) -> f64 {
        self.failed as f64 / (self.failed + self.completed) as f64
    }
}

struct Call {
    permit: Permit,
    gives_up_at: u64,
}

/// Times are in milliseconds.
pub struct World {
    pub limiter: Limiter,
    pub load: Load,
    pub weight: usize,
    /// The calls that the backend serves at once. It queues the rest.
    pub capacity: usize,
    /// Whether the backend fails the rest instead.
    pub sheds: bool,
    /// The mean time to serve a call. Each is up to 50% off.
    pub service: f64,
    /// Whether one call in ten takes 50 times as long as the others.
    pub is_mixed: bool,
    /// The share of calls that get no answer.
    pub lost_share: f64,
    pub timeout: u64,
    /// Whether the wait in the limiter's queue counts towards the timeout.
    pub timeout_covers_wait: bool,
    now: u64,
    rng: fastrand::Rng,
    next_arrival: f64,
    waiting: VecDeque<(u64, Pin<Box<Acquire>>)>,
    backlog: VecDeque<Call>,
    serving: usize,
    /// By the time at which they end.
    running: BTreeMap<u64, Vec<(Fate, Permit)>>,
    admitted: usize,
}

#[derive(Clone, Copy, PartialEq)]
enum Fate {
    Served,
    TooSlow,
    Lost,
    Shed,
}

impl World {
    pub fn new(seed: u64, capacity: usize, load: Load) -> Self {
        Self {
            limiter: Limiter::builder(20, 200).adaptive(1..=500).build(),
            load,
            weight: 1,
            capacity,
            sheds: false,
            service: 50.0,
            is_mixed: false,
            lost_share: 0.0,
            timeout: 60_000,
            timeout_covers_wait: false,
            now: 0,
            rng: fastrand::Rng::with_seed(seed),
            next_arrival: 0.0,
            waiting: VecDeque::new(),
            backlog: VecDeque::new(),
            serving: 0,
            running: BTreeMap::new(),
            admitted: 0,
        }
    }

    /// The most calls a second that the backend can serve.
    pub fn peak(&self) -> f64 {
        self.capacity as f64 * 1000.0 / self.service
    }

    pub async fn run(&mut self, seconds: u64) -> Report {
        // Without this, polling many futures in one step would exhaust the task's budget.
        unconstrained(self.step_until(self.now + seconds * 1000)).await
    }

    async fn step_until(&mut self, end: u64) -> Report {
        let (before, span) = (self.limiter.stats().totals, (end - self.now) as f64);
        let mut report = Report {
            lowest: usize::MAX,
            ..Report::default()
        };
        // Slower calls need fewer steps a second.
        let step = (self.service / 10.0).max(2.0) as u64;
        while self.now < end {
            self.finish_calls();
            self.start_calls();
            self.arrive();
            self.serve(step);
            let limit = self.limiter.stats().limit;
            report.lowest = report.lowest.min(limit);
            report.highest = report.highest.max(limit);
            report.mean_limit += (limit as u64 * step) as f64 / span;
            self.now += step;
            tokio::time::advance(Duration::from_millis(step)).await;
        }
        let after = self.limiter.stats().totals;
        report.completed = after.completed - before.completed;
        report.goodput = report.completed as f64 * 1000.0 / span;
        report.failed = after.failed + after.aborted - before.failed - before.aborted;
        report.refused = after.full - before.full;
        report
    }

    fn finish_calls(&mut self) {
        while let Some(due) = self.running.first_entry().filter(|e| *e.key() <= self.now) {
            for (fate, permit) in due.remove() {
                self.admitted -= 1;
                self.serving -= usize::from(matches!(fate, Fate::Served | Fate::TooSlow));
                match fate {
                    Fate::Served => drop(permit),
                    Fate::TooSlow | Fate::Lost => permit.abort(),
                    Fate::Shed => permit.fail(),
                }
            }
        }
    }

    fn start_calls(&mut self) {
        while let Some((arrived, mut acquire)) = self.waiting.pop_front() {
            if self.timeout_covers_wait && arrived + self.timeout <= self.now {
                self.admitted -= 1;
            } else if !self.try_start(arrived, &mut acquire) {
                return self.waiting.push_front((arrived, acquire));
            }
        }
    }

    fn arrive(&mut self) {
        let mut arrivals = 0;
        match self.load {
            Load::Clients(clients) => arrivals = clients.saturating_sub(self.admitted),
            Load::Rate(rate) => {
                while self.next_arrival <= self.now as f64 {
                    self.next_arrival -= (1.0 - self.rng.f64()).ln() * 1000.0 / rate;
                    arrivals += 1;
                }
            }
        }
        self.next_arrival = self.next_arrival.max(self.now as f64);
        for _ in 0..arrivals {
            self.admitted += 1;
            let mut acquire = Box::pin(self.limiter.request().weight(self.weight).acquire());
            if !self.try_start(self.now, &mut acquire) {
                self.waiting.push_back((self.now, acquire));
            }
        }
    }

    /// False if the call has to wait on.
    fn try_start(&mut self, arrived: u64, acquire: &mut Pin<Box<Acquire>>) -> bool {
        let since = if self.timeout_covers_wait {
            arrived
        } else {
            self.now
        };
        let gives_up_at = since + self.timeout;
        match acquire
            .as_mut()
            .poll(&mut Context::from_waker(Waker::noop()))
        {
            Poll::Pending => return false,
            Poll::Ready(Err(_)) => self.admitted -= 1,
            Poll::Ready(Ok(permit)) if self.rng.f64() < self.lost_share => {
                self.end_at(gives_up_at, Fate::Lost, permit);
            }
            Poll::Ready(Ok(permit)) => self.backlog.push_back(Call {
                permit,
                gives_up_at,
            }),
        }
        true
    }

    fn serve(&mut self, step: u64) {
        while let Some(call) = self.backlog.pop_front() {
            if call.gives_up_at <= self.now {
                self.end_at(self.now, Fate::Lost, call.permit);
            } else if self.serving < self.capacity {
                self.serving += 1;
                let done = self.now + self.service_time(step);
                let fate = if done <= call.gives_up_at {
                    Fate::Served
                } else {
                    Fate::TooSlow
                };
                self.end_at(done.min(call.gives_up_at), fate, call.permit);
            } else if self.sheds {
                self.end_at(self.now + 2 * step, Fate::Shed, call.permit);
            } else {
                return self.backlog.push_front(call);
            }
        }
    }

    /// A whole number of steps, rounded at random so that the mean stays as it is.
    fn service_time(&mut self, step: u64) -> u64 {
        let mut time = self.service * (0.5 + self.rng.f64());
        if self.is_mixed {
            time *= if self.rng.u8(..10) == 0 { 50.0 } else { 1.0 } / 5.9;
        }
        (time / step as f64 + self.rng.f64()) as u64 * step
    }

    fn end_at(&mut self, time: u64, fate: Fate, permit: Permit) {
        self.running.entry(time).or_default().push((fate, permit));
    }
}
