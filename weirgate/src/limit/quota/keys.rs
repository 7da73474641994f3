//! An account for each key that has work, or a history that matters.
//!
//! A key that has no work is in `idle` at most once, no later than the time when it can be forgotten.
//! Newcomers do the forgetting, so that a limiter with no callers needs no timer.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use foldhash::HashMap;

use super::account::{Account, Rules};
use super::time::Nanos;
use crate::sparse::{is_sparse, shrink_map_if_sparse};

/// The most keys that one newcomer looks at, while there is room for it.
const SWEPT_AT_ONCE: usize = 1024;

#[derive(Debug, Clone)]
pub(crate) struct KeyRules {
    pub(crate) rules: Rules,
    pub(crate) limit: Option<usize>,
    pub(crate) max_keys: usize,
}

impl Default for KeyRules {
    fn default() -> Self {
        Self {
            rules: Rules::default(),
            limit: None,
            max_keys: 1_000_000,
        }
    }
}

impl KeyRules {
    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.rules.is_empty() && self.limit.is_none()
    }
}

pub(super) struct KeyAccount {
    pub(super) account: Account,
    pub(super) slots: usize,
    /// The pieces of work that wait or have slots. Counted only if keys have rules.
    pub(super) work: usize,
    /// When it can be forgotten, once it has no work.
    matters_until: Nanos,
    is_in_idle: bool,
}

pub(super) struct KeyAccounts {
    pub(super) rules: KeyRules,
    pub(super) accounts: HashMap<u64, KeyAccount>,
    idle: BinaryHeap<Reverse<(Nanos, u64)>>,
}

impl KeyAccounts {
    pub(super) fn new(rules: KeyRules) -> Self {
        Self {
            rules,
            accounts: HashMap::default(),
            idle: BinaryHeap::new(),
        }
    }

    /// Changes a key's account, which is new if it has none, and forgets it if it no longer matters.
    pub(super) fn update(
        &mut self,
        key: u64,
        now: Nanos,
        change: impl FnOnce(&mut KeyAccount, &Rules),
    ) {
        let rules = &self.rules.rules;
        let own = self.accounts.entry(key).or_insert_with(|| KeyAccount {
            account: Account::new(rules),
            slots: 0,
            work: 0,
            matters_until: 0,
            is_in_idle: false,
        });
        change(own, rules);
        if own.work > 0 {
            return;
        }
        own.matters_until = own.account.matters_until(rules, now);
        if own.is_in_idle {
            return;
        }
        if own.matters_until > now {
            own.is_in_idle = true;
            self.idle.push(Reverse((own.matters_until, key)));
        } else {
            self.accounts.remove(&key);
            shrink_map_if_sparse(&mut self.accounts);
        }
    }

    /// Forgets keys that no longer matter, and says whether `key` has an account or room for one.
    pub(super) fn make_room(&mut self, key: Option<u64>, now: Nanos) -> bool {
        let has_room = |it: &Self| {
            key.is_none_or(|key| {
                it.accounts.len() < it.rules.max_keys || it.accounts.contains_key(&key)
            })
        };
        let mut swept = 0;
        while let Some(&Reverse((time, key))) = self.idle.peek()
            && time <= now
            && (swept < SWEPT_AT_ONCE || !has_room(self))
        {
            self.idle.pop();
            swept += 1;
            let own = self
                .accounts
                .get_mut(&key)
                .expect("it stays while it is in `idle`");
            own.is_in_idle = own.work == 0 && own.matters_until > now;
            if own.is_in_idle {
                self.idle.push(Reverse((own.matters_until, key)));
            } else if own.work == 0 {
                self.accounts.remove(&key);
            }
        }
        if swept > 0 {
            shrink_map_if_sparse(&mut self.accounts);
            if is_sparse::<(Nanos, u64)>(self.idle.len(), self.idle.capacity()) {
                self.idle.shrink_to(2 * self.idle.len());
            }
        }
        has_room(self)
    }
}
