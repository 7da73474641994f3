//! A limiter's options.

use std::ops::RangeInclusive;
use std::panic::Location;
use std::time::Duration;

use super::adaptive::Adaptive;
use super::admission::Admission;
use super::limiter::Limiter;
use super::quota::{Breaker, KeyRules, Quotas, Rate, Rules, Unit};
use super::shared::Shared;
use super::state::State;
use super::watch::Watch;
use crate::error::{nonzero, nonzero_time};
use crate::watch::{DEFAULT_STALL_AFTER, Kind, Site};

impl Limiter {
    /// A limiter that runs `limit` pieces of work at once and lets `queue` more wait.
    ///
    /// Set `limit` to what the resource can take. The longest wait is about `queue` divided by the
    /// throughput, so set `queue` to the throughput times the wait that callers will bear. It may
    /// be 0. Memory follows use, so `usize::MAX` is fine for either.
    ///
    /// # Panics
    ///
    /// If `limit` is 0.
    #[track_caller]
    pub fn new(limit: usize, queue: usize) -> Self {
        Self::builder(limit, queue).build()
    }

    /// As [`new`](Self::new), with options.
    ///
    /// ```
    /// # use std::time::Duration;
    /// let limiter = weirgate::Limiter::builder(8, 64)
    ///     .name("db")
    ///     .max_wait(Duration::from_secs(2))
    ///     .build();
    /// ```
    ///
    /// # Panics
    ///
    /// If `limit` is 0.
    #[track_caller]
    pub fn builder(limit: usize, queue: usize) -> LimiterBuilder {
        LimiterBuilder {
            limit: nonzero("limit", limit),
            queue,
            name: None,
            max_wait: None,
            adaptive: None,
            rules: Rules::default(),
            key_rules: KeyRules::default(),
            stall_after: DEFAULT_STALL_AFTER,
            kind: Kind::Limiter,
            site: Location::caller(),
        }
    }

    /// A limiter that is shown as a pool.
    #[track_caller]
    pub(crate) fn for_pool(limit: usize, queue: usize) -> LimiterBuilder {
        LimiterBuilder {
            kind: Kind::Pool,
            ..Self::builder(limit, queue)
        }
    }
}

/// Options for a [`Limiter`], from [`Limiter::builder`].
#[derive(Debug, Clone)]
#[must_use = "call `build` to get the limiter"]
pub struct LimiterBuilder {
    limit: usize,
    queue: usize,
    name: Option<String>,
    max_wait: Option<Duration>,
    adaptive: Option<RangeInclusive<usize>>,
    rules: Rules,
    key_rules: KeyRules,
    stall_after: Duration,
    kind: Kind,
    site: Site,
}

impl LimiterBuilder {
    /// Names the limiter in diagnostics.
    ///
    /// With the `metrics` feature, a named limiter reports to the recorder that is installed when it
    /// is built.
    pub fn name(mut self, name: impl Into<String>) -> Self {
        self.name = Some(name.into());
        self
    }

    /// Ends a wait in the queue with [`Rejected::TimedOut`](crate::Rejected::TimedOut) after `wait`.
    ///
    /// By default there is no such limit. It does not limit the work once that has started. The
    /// runtime needs its timer enabled.
    pub fn max_wait(mut self, wait: Duration) -> Self {
        self.max_wait = Some(wait);
        self
    }

    /// Warns through `tracing` when callers have waited or been refused for `time`, on the real clock,
    /// and no slot was freed. The default is 10 s, and `Duration::MAX` means never.
    ///
    /// The warning lists the holders by call site, and is repeated at intervals that double.
    ///
    /// # Panics
    ///
    /// If `time` is zero.
    #[track_caller]
    pub fn stall_after(mut self, time: Duration) -> Self {
        self.stall_after = nonzero_time("stall_after", time);
        self
    }

    /// Lets the limit move within `range`, to a little above what the resource can do at once.
    ///
    /// It starts at the builder's limit, rises while more concurrency buys more throughput, and
    /// falls when it only adds latency or failures. An `Err` under [`try_run`](Limiter::try_run)
    /// counts as a failure. So does work that is dropped, as by a timeout, unless it had run for less
    /// time than calls take to succeed. Slots that are held for long, as by streams, come on top of
    /// the limit that it finds, within `range`.
    ///
    /// ```
    /// let limiter = weirgate::Limiter::builder(20, 200).adaptive(1..=500).build();
    /// assert_eq!(limiter.stats().limit, 20);
    /// ```
    ///
    /// # Panics
    ///
    /// If `range` starts at 0, or does not contain the builder's limit.
    #[track_caller]
    pub fn adaptive(mut self, range: RangeInclusive<usize>) -> Self {
        let limit = self.limit;
        assert!(
            *range.start() > 0,
            "the `adaptive` range {range:?} must start at 1 or more"
        );
        assert!(
            range.contains(&limit),
            "the `adaptive` range {range:?} must contain the starting limit, {limit}"
        );
        self.adaptive = Some(range);
        self
    }

    /// Starts work no faster than `rate`. Give several, and each is kept.
    ///
    /// Work that waits for a rate keeps its place in the queue, and holds no slot. With no place to
    /// wait, or a wait that is known to pass its `max_wait`, it gets
    /// [`Rejected::Throttled`](crate::Rejected::Throttled) at once. Work that never starts spends nothing.
    pub fn rate(mut self, rate: Rate) -> Self {
        self.rules.rates.push((Unit::Starts, rate));
        self
    }

    /// As [`rate`](Self::rate), for the sum of the work's [`cost`](crate::Request::cost)s, such as tokens
    /// or bytes.
    pub fn cost_rate(mut self, rate: Rate) -> Self {
        self.rules.rates.push((Unit::Cost, rate));
        self
    }

    /// Refuses work while too much of it fails.
    pub fn breaker(mut self, breaker: Breaker) -> Self {
        self.rules.breaker = Some(breaker);
        self
    }

    /// Lets each [`key`](crate::Request::key) have at most `limit` slots.
    ///
    /// A waiter that its key holds back does not hold up other keys. Work with no key is exempt, here
    /// and from the next two, and work that is heavier than `limit` runs alone in its key.
    ///
    /// # Panics
    ///
    /// If `limit` is 0.
    #[track_caller]
    pub fn key_limit(mut self, limit: usize) -> Self {
        self.key_rules.limit = Some(nonzero("limit", limit));
        self
    }

    /// Gives each key a [`rate`](Self::rate) of its own. Give several, and each is kept.
    pub fn key_rate(mut self, rate: Rate) -> Self {
        self.key_rules.rules.rates.push((Unit::Starts, rate));
        self
    }

    /// Gives each key a [`breaker`](Self::breaker) of its own.
    pub fn key_breaker(mut self, breaker: Breaker) -> Self {
        self.key_rules.rules.breaker = Some(breaker);
        self
    }

    /// Bounds the keys whose limit, rate or breaker is kept. The default is a million.
    ///
    /// A key is forgotten once it has no work, its rates have recovered, and any failure of it is a
    /// minute old. None is forgotten sooner: past the bound, new keys get
    /// [`Rejected::Full`](crate::Rejected::Full), even if they would wait for room.
    ///
    /// # Panics
    ///
    /// If `keys` is 0.
    #[track_caller]
    pub fn max_keys(mut self, keys: usize) -> Self {
        self.key_rules.max_keys = nonzero("keys", keys);
        self
    }

    /// Makes the limiter.
    pub fn build(self) -> Limiter {
        let adaptive = self.adaptive.map(|range| Adaptive::new(self.limit, range));
        let quotas = Quotas::new(self.rules, self.key_rules);
        let admission = Admission::new(self.limit, self.queue, adaptive, quotas);
        let state = State::new(admission, Watch::new(self.stall_after));
        let shared = Shared::new(state, self.name, self.max_wait, self.kind, self.site);
        Limiter { shared }
    }
}
