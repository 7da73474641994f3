//! A member's accounts, and the callers who wait for the server's answer. Plain data under one lock.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap, VecDeque};
use std::task::Waker;

use tokio::time::{Duration, Instant};
use weirgate::{Pause, Priority};

use super::account::{Account, Batch};
use super::rules::{Name, Rules};
use super::script::{Answer, Ask};

/// A caller's priority and its number of arrival.
pub(super) type Place = (Reverse<Priority>, u64);

pub(super) enum Verdict {
    /// A start of each of its accounts, which is good for as long as all these batches are.
    Start([Option<(Name, Batch)>; 2]),
    Wait(Pause),
    Unavailable,
}

pub(super) struct Waiter {
    pub(super) key: Option<u64>,
    pub(super) waker: Waker,
    /// How often it has been polled too late to use its start.
    pub(super) misses: u32,
}

pub(super) struct Ledger {
    pub(super) rules: Rules,
    /// The longest period.
    kept_for: Duration,
    of_all: Account,
    of_keys: HashMap<u64, Account>,
    pub(super) waiters: BTreeMap<Place, Waiter>,
    pub(super) verdicts: HashMap<Place, Verdict>,
    /// When to give back what may be left of a batch.
    batch_ends: VecDeque<(Instant, Name, u64)>,
    /// Unused starts that the server has yet to hear of.
    refunds: Vec<(Name, Batch, u64)>,
    /// The server may not have logged the batches of earlier statements where it said.
    pub(super) first_refundable: u64,
    /// Until when callers are refused without another attempt to reach the server.
    pub(super) down_until: Option<Instant>,
    pub(super) has_left: bool,
}

impl Ledger {
    pub(super) fn new(rules: Rules, kept_for: Duration) -> Self {
        Self {
            rules,
            kept_for,
            of_all: Account::default(),
            of_keys: HashMap::new(),
            waiters: BTreeMap::new(),
            verdicts: HashMap::new(),
            batch_ends: VecDeque::new(),
            refunds: Vec::new(),
            first_refundable: 0,
            down_until: None,
            has_left: false,
        }
    }

    fn account(&mut self, name: Name) -> &mut Account {
        match name {
            None => &mut self.of_all,
            Some(key) => self.of_keys.entry(key).or_default(),
        }
    }

    /// `None` if the server has to be asked.
    pub(super) fn decide(&mut self, key: Option<u64>, now: Instant) -> Option<Verdict> {
        let (names, mut has_all) = (self.rules.names(key), true);
        for name in names.clone() {
            let account = self.account(name);
            if account.left(now) > 0 {
                continue;
            }
            has_all = false;
            if let Some(then) = account.not_before.filter(|then| *then > now) {
                let pause = if name.is_some() {
                    Pause::Key
                } else {
                    Pause::All
                };
                return Some(Verdict::Wait(pause(then - now)));
            }
        }
        if !has_all {
            let is_down = self.has_left || self.down_until.is_some_and(|until| now < until);
            return is_down.then_some(Verdict::Unavailable);
        }
        let mut taken = [None; 2];
        for (taken, name) in taken.iter_mut().zip(names) {
            let account = self.account(name);
            account.take();
            *taken = account.batch.map(|batch| (name, batch));
        }
        Some(Verdict::Start(taken))
    }

    /// Decides on the waiters in order, and gives the wakers of those whose wait is over.
    pub(super) fn serve(&mut self, now: Instant) -> Vec<Waker> {
        let mut wakers = Vec::new();
        for (place, waiter) in std::mem::take(&mut self.waiters) {
            if let Some(verdict) = self.decide(waiter.key, now) {
                self.verdicts.insert(place, verdict);
                wakers.push(waiter.waker);
            } else {
                self.waiters.insert(place, waiter);
            }
        }
        wakers
    }

    /// Has unused starts go back with the next statement.
    pub(super) fn refund(&mut self, name: Name, batch: Batch, starts: u64) {
        let account = self.account(name);
        account.history.refund(starts, batch.number);
        account.not_before = None;
        self.refunds.push((name, batch, starts));
    }

    fn retire(&mut self, name: Name) {
        if let Some((batch, unused)) = self.account(name).retire() {
            self.refund(name, batch, unused);
        }
    }

    /// What to tell the server now. Call [`serve`](Self::serve) first.
    pub(super) fn asks(&mut self, now: Instant, life: Duration) -> Vec<Ask> {
        let mut asks = BTreeMap::<Name, Ask>::new();
        for name in self
            .waiters
            .values()
            .flat_map(|it| self.rules.names(it.key))
        {
            asks.entry(name).or_insert_with(|| Ask::new(name)).needed += 1;
        }
        asks.retain(|&name, ask| {
            let account = self.account(name);
            let is_short = account.left(now) < ask.needed;
            if is_short {
                ask.wanted = ask.needed.max(account.expected(now, life));
                self.retire(name);
            }
            is_short
        });
        while let Some(&(ends, name, number)) = self.batch_ends.front()
            && (ends <= now || self.has_left)
        {
            self.batch_ends.pop_front();
            if self
                .account(name)
                .batch
                .is_some_and(|it| it.number == number)
            {
                self.retire(name);
            }
        }
        for (name, batch, starts) in self.refunds.drain(..) {
            if batch.number >= self.first_refundable {
                let ask = asks.entry(name).or_insert_with(|| Ask::new(name));
                ask.unused.push((batch.logged_at, starts));
            }
        }
        asks.into_values().collect()
    }

    /// Takes in the answers to one statement, and then [serves](Self::serve).
    pub(super) fn accept(
        &mut self,
        asks: &[Ask],
        answers: &[Answer],
        batch: Batch,
        life: Duration,
    ) -> Vec<Waker> {
        let (now, kept_for) = (Instant::now(), self.kept_for);
        let answered = || asks.iter().zip(answers).filter(|(ask, _)| ask.needed > 0);
        for (ask, answer) in answered() {
            let account = self.account(ask.name);
            account.not_before = Some(now + answer.wait);
            if answer.granted > 0 {
                account.refill(batch, answer.granted, kept_for);
            }
            if now >= batch.until {
                self.retire(ask.name);
            }
        }
        let wakers = self.serve(now);
        for (ask, _) in answered() {
            if self.account(ask.name).has_unused() {
                // By then, a steady caller has had the next statement carry what is left.
                let ends = batch.until + life;
                self.batch_ends.push_back((ends, ask.name, batch.number));
            }
        }
        wakers
    }

    pub(super) fn next_batch_end(&self) -> Option<Instant> {
        self.batch_ends.front().map(|it| it.0)
    }

    /// All that was granted after statement `seen`.
    pub(super) fn declare(&self, seen: u64) -> Vec<(Name, Vec<(Instant, u64)>)> {
        let of_keys = self.of_keys.iter().map(|(key, it)| (Some(*key), it));
        let accounts = of_keys.chain([(None, &self.of_all)]);
        let spent = accounts.map(|(name, it)| (name, it.history.after(seen)));
        spent.filter(|it| !it.1.is_empty()).collect()
    }

    /// Forgets what no longer counts.
    pub(super) fn expire(&mut self, now: Instant) {
        self.of_all.history.expire(now, self.kept_for);
        self.of_keys
            .retain(|_, it| it.history.expire(now, self.kept_for) || it.not_before > Some(now));
        self.of_keys.shrink_to(2 * self.of_keys.len());
    }
}
