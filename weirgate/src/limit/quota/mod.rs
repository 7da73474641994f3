//! Rates, pauses, breakers and a cap for each key: the tests that work passes besides having a slot.
//!
//! 1. Work that is given a slot *reserves* its amount, and *spends* it at the moment that it starts.
//!    So a late start cannot crowd into a later period, and work that never starts spends nothing.
//! 2. The whole limiter has one `Account`, and each key that needs it has another. Work with no key
//!    passes only the first.
//! 3. A limiter that has no quotas, and no pause in force, has none of this.

mod account;
mod breaker;
mod circuit;
mod keys;
mod rate;
mod time;
mod window;

use std::time::Duration;

use tokio::time::Instant;

use self::account::Account;
pub(super) use self::account::{Amount, Rules, Unit};
pub use self::breaker::Breaker;
use self::keys::KeyAccounts;
pub(super) use self::keys::KeyRules;
pub use self::rate::Rate;
pub(super) use self::time::Nanos;
use self::time::{Clock, nanos};
use super::terms::Terms;
use crate::error::Rejected;
use crate::task::{Hold, Start};

/// Why a key's next waiter cannot start.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum KeyHold {
    Slots,
    Until(Nanos),
}

/// The work that goes before a piece of work, as far as that is sure.
#[derive(Clone, Copy, Default)]
pub(super) struct Ahead {
    pub(super) all: Amount,
    pub(super) of_key: Amount,
}

pub(super) struct Quotas {
    clock: Clock,
    rules: Rules,
    account: Account,
    keys: KeyAccounts,
    /// The number of the newest start.
    starts: u64,
    /// Keys whose breakers have begun to refuse, and whose waiters have yet to be told.
    pub(super) refusing_keys: Vec<u64>,
    /// When the next waiter can start, while a rate or a pause of the whole limiter holds it.
    pub(super) throttled_until: Option<Nanos>,
}

impl Default for Quotas {
    fn default() -> Self {
        Self::new(Rules::default(), KeyRules::default())
    }
}

impl Quotas {
    pub(super) fn new(rules: Rules, key_rules: KeyRules) -> Self {
        Self {
            clock: Clock::default(),
            account: Account::new(&rules),
            rules,
            keys: KeyAccounts::new(key_rules),
            starts: 0,
            refusing_keys: Vec::new(),
            throttled_until: None,
        }
    }

    #[inline]
    pub(super) fn now(&mut self) -> Nanos {
        self.clock.now()
    }

    #[inline]
    pub(super) fn forget_time(&mut self) {
        self.clock.forget();
    }

    pub(super) fn instant_of(&self, time: Nanos) -> Option<Instant> {
        self.clock.instant_of(time)
    }

    /// Whether work with no key has anything to pass.
    #[inline]
    pub(super) fn bind_all(&self) -> bool {
        !self.rules.is_empty() || self.account.paused_until > 0
    }

    /// Whether plain work has only the rates to pass, and its success need not be told.
    #[inline]
    pub(super) fn are_steady(&self) -> bool {
        let breaker = self
            .account
            .circuit
            .as_ref()
            .zip(self.rules.breaker.as_ref());
        self.account.paused_until == 0 && breaker.is_none_or(|(circuit, it)| circuit.is_steady(it))
    }

    /// Starts plain work in one step, if the rates let it and `take_slot` gives it one.
    #[inline(always)]
    pub(super) fn start_if<T>(
        &mut self,
        hold: &mut Hold,
        take_slot: impl FnOnce() -> Option<T>,
    ) -> Option<T> {
        let is_ready = self.hold(Terms::PLAIN, false).is_none();
        let slot = is_ready.then(take_slot).flatten();
        if slot.is_some() {
            self.account
                .spend(&self.rules, self.clock.now(), Terms::PLAIN.amount(), false);
            self.starts += 1;
            *hold = Hold::Started(self.last_start(Terms::PLAIN));
        }
        self.forget_time();
        slot
    }

    /// Whether the limiter would be the same without these.
    pub(super) fn are_void(&self) -> bool {
        !self.bind_all() && self.keys.rules.is_empty() && self.keys.accounts.is_empty()
    }

    /// The key, if keys have rules.
    #[inline]
    fn ruled_key(&self, terms: &Terms) -> Option<u64> {
        terms.key.filter(|_| !self.keys.rules.is_empty())
    }

    pub(super) fn is_breaker_closed(&self) -> bool {
        self.account
            .circuit
            .as_ref()
            .is_none_or(|it| it.is_closed())
    }

    /// Whether the breaker of the whole limiter refuses work.
    #[inline]
    pub(super) fn refuse_all(&mut self) -> bool {
        self.account.refuses(|| self.clock.now())
    }

    pub(super) fn refuse_key(&mut self, key: u64) -> bool {
        let own = self.keys.accounts.get(&key);
        own.is_some_and(|it| it.account.refuses(|| self.clock.now()))
    }

    /// Whether a pause or an open breaker is in force for such work.
    pub(super) fn bar(&mut self, terms: &Terms) -> bool {
        let own = terms.key.and_then(|key| self.keys.accounts.get(&key));
        let mut accounts = own
            .map(|own| &own.account)
            .into_iter()
            .chain([&self.account]);
        let now = self.clock.now();
        accounts.any(|it| {
            it.paused_until > now || it.circuit.as_ref().is_some_and(|it| it.ready_at() > now)
        })
    }

    /// Whether a newcomer may so much as wait.
    #[inline]
    pub(super) fn check_newcomer(&mut self, terms: &Terms) -> Result<(), Rejected> {
        if self.refuse_all() || terms.key.is_some_and(|key| self.refuse_key(key)) {
            return Err(Rejected::Open);
        }
        let has_keys = !self.keys.accounts.is_empty();
        match !has_keys || self.keys.make_room(self.ruled_key(terms), self.clock.now()) {
            true => Ok(()),
            false => Err(Rejected::Full),
        }
    }

    /// What keeps the next waiter of a key from starting, of that key's own quotas.
    #[inline]
    pub(super) fn key_hold(&mut self, terms: &Terms, is_backlog: bool) -> Option<KeyHold> {
        let own = self.keys.accounts.get_mut(&terms.key?)?;
        let limit = self.keys.rules.limit.unwrap_or(usize::MAX);
        if own.slots > 0 && terms.weight > limit.saturating_sub(own.slots) {
            return Some(KeyHold::Slots);
        }
        let (now, rules) = (self.clock.now(), &self.keys.rules.rules);
        let ready = own
            .account
            .ready_at(rules, now, Amount::default(), terms.amount(), is_backlog);
        (ready > now).then_some(KeyHold::Until(ready))
    }

    /// When the rates and the pause of the whole limiter let the next waiter start, unless they do now.
    #[inline(always)]
    pub(super) fn hold(&mut self, terms: &Terms, is_backlog: bool) -> Option<Nanos> {
        let now = self.clock.now();
        if self.account.paused_until <= now {
            self.account.paused_until = 0;
        }
        let ready = self.account.ready_at(
            &self.rules,
            now,
            Amount::default(),
            terms.amount(),
            is_backlog,
        );
        (ready > now).then_some(ready)
    }

    /// The least time until all rates, pauses and breakers let such work start.
    pub(super) fn ready_in(&mut self, terms: &Terms, ahead: Ahead) -> Duration {
        let now = self.clock.now();
        let ready_at = |account: &mut Account, rules, ahead| {
            let breaker = account.circuit.as_ref().map_or(0, |it| it.ready_at());
            account
                .ready_at(rules, now, ahead, terms.amount(), false)
                .max(breaker)
        };
        let mut ready = ready_at(&mut self.account, &self.rules, ahead.all);
        if let Some(own) = terms.key.and_then(|key| self.keys.accounts.get_mut(&key)) {
            ready = ready.max(ready_at(
                &mut own.account,
                &self.keys.rules.rules,
                ahead.of_key,
            ));
        }
        match ready {
            Nanos::MAX => Duration::MAX,
            ready => Duration::from_nanos(ready - now),
        }
    }

    /// Counts a waiter in or out, so that its key is kept meanwhile.
    pub(super) fn count_waiter(&mut self, terms: &Terms, change: isize) {
        if let Some(key) = self.ruled_key(terms) {
            let now = self.clock.now();
            self.keys.update(key, now, |own, _| {
                own.work = own.work.saturating_add_signed(change)
            });
        }
    }

    /// Work has been given its slots. False if it has nothing to reserve.
    #[inline]
    pub(super) fn reserve(&mut self, terms: &Terms) -> bool {
        let key = self.ruled_key(terms);
        if self.rules.is_empty() && key.is_none() {
            return false;
        }
        let now = self.clock.now();
        self.account.reserve(now, terms.amount());
        if let Some(key) = key {
            self.keys.update(key, now, |own, _| {
                (own.work, own.slots) = (own.work + 1, own.slots + terms.weight);
                own.account.reserve(now, terms.amount());
            });
            self.note_if_refusing(key);
        }
        true
    }

    fn note_if_refusing(&mut self, key: u64) {
        if self.keys.rules.rules.breaker.is_some() && self.refuse_key(key) {
            self.refusing_keys.push(key);
        }
    }

    /// Calls `f` with each account that the work passes.
    #[inline(always)]
    fn each_account(&mut self, terms: &Terms, mut f: impl FnMut(&mut Account, &Rules, &mut Clock)) {
        f(&mut self.account, &self.rules, &mut self.clock);
        if let Some(own) = self
            .ruled_key(terms)
            .and_then(|key| self.keys.accounts.get_mut(&key))
        {
            f(&mut own.account, &self.keys.rules.rules, &mut self.clock);
        }
    }

    /// Spends what the work has reserved.
    #[inline]
    pub(super) fn start(&mut self, terms: &Terms, is_backlog: bool) -> Start {
        self.starts += 1;
        let number = self.starts;
        self.each_account(terms, |account, rules, clock| {
            account.reserved = account.reserved.minus(terms.amount());
            account.spend(rules, clock.now(), terms.amount(), is_backlog);
            if let Some(circuit) = &mut account.circuit {
                circuit.start(number);
            }
        });
        self.last_start(terms)
    }

    #[inline]
    fn last_start(&mut self, terms: &Terms) -> Start {
        Start {
            at: self.clock.instant(),
            number: self.starts,
            cost: terms.cost,
        }
    }

    pub(super) fn set_cost(&mut self, start: &mut Start, cost: u64) {
        let (now, spent_at) = (self.clock.now(), self.clock.time_of(start.at));
        let change = Amount {
            starts: 0,
            cost: cost.abs_diff(start.cost).into(),
        };
        let spent = std::mem::replace(&mut start.cost, cost);
        match cost > spent {
            true => self.account.spend(&self.rules, now, change, false),
            false => self
                .account
                .refund(&self.rules, now, spent_at, Amount::one(spent), change),
        }
    }

    /// Work that had reserved gives back its slots. `outcome` is `None` if it left them unused, and
    /// then says whether it failed, if it tells.
    #[inline]
    pub(super) fn end(
        &mut self,
        terms: &Terms,
        start: Option<Start>,
        outcome: Option<Option<bool>>,
    ) {
        let starts = self.starts;
        self.each_account(terms, |account, rules, clock| {
            let Some(start) = start else {
                return account.withdraw(terms.amount());
            };
            if outcome.is_none() {
                let spent = Amount::one(start.cost);
                account.refund(rules, clock.now(), clock.time_of(start.at), spent, spent);
            }
            if let (Some(circuit), Some(breaker)) = (&mut account.circuit, &rules.breaker) {
                circuit.end(breaker, start.number, outcome.flatten(), starts, || {
                    clock.now()
                });
            }
        });
        if let Some(key) = self.ruled_key(terms) {
            self.note_if_refusing(key);
            self.keys.update(key, self.clock.now(), |own, _| {
                (own.work, own.slots) = (own.work - 1, own.slots - terms.weight);
            });
        }
    }

    /// Starts nothing, or nothing of `key`, for `time`. A longer pause that is in force stays.
    pub(super) fn pause(&mut self, key: Option<u64>, time: Duration) {
        let now = self.clock.now();
        let extend = |it: &mut Account| {
            it.paused_until = it.paused_until.max(now.saturating_add(nanos(time)))
        };
        match key {
            None => extend(&mut self.account),
            Some(key) => {
                self.keys.make_room(None, now);
                self.keys
                    .update(key, now, |own, _| extend(&mut own.account));
            }
        }
    }

    /// Replaces the rate of starts that has the same period, or else the first, or else adds one.
    pub(super) fn set_rate(&mut self, rate: Rate) {
        let of_starts = self
            .rules
            .rates
            .iter()
            .enumerate()
            .filter(|it| it.1.0 == Unit::Starts);
        match of_starts.min_by_key(|(_, (_, old))| old.period() != rate.period()) {
            Some((index, (_, old))) => {
                self.account.windows[index].change_rate(old, &rate, self.clock.now());
                self.rules.rates[index].1 = rate;
            }
            None => {
                self.rules.rates.push((Unit::Starts, rate));
                self.account.windows.push(Default::default());
            }
        }
    }
}
