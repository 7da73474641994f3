//! What the watchdog does for a limiter: take slots back, warn of stalls, and look for a deadlock.
//!
//! The first caller who has to wait, or finds the queue full, starts the watch. It ends at the first
//! check that finds no such caller since the one before.

use std::collections::BTreeMap;
use std::time::Duration;

use super::admission::Admission;
use super::deadlock;
use super::fairness::Held;
use super::shared::Shared;
use super::state::{Verdict, Waiter};
use super::stats::Event;
use super::terms::{Key, Terms};
use crate::queue::{Chunks, Ticket};
use crate::watch::probe::LONG_WAIT;
use crate::watch::{Age, Inline, Stall, Stamp, Watched};

/// A holder that was refused one wait may have more, which need not be given their second each.
const AFTER_A_DEADLOCK: Duration = Duration::from_millis(5);

/// A search goes through all of a limiter's jobs.
const KEYS_IN_A_CHECK: usize = 4;

/// What is kept between checks.
pub(super) struct Watch {
    pub(super) is_on: bool,
    /// The callers that had been held up by the last check: with the lock, and without.
    pub(super) held_up: (u64, u64),
    pub(super) stall: Stall,
    /// When each grant that is still there was first seen.
    grants: BTreeMap<Ticket, Stamp>,
    /// What was held when a deadlock was last broken.
    pub(super) broken_at: Option<Held>,
    /// For each key that is at its limit: since when it has not moved, or else was last searched.
    full_keys: BTreeMap<Key, (Held, Stamp)>,
}

impl Watch {
    pub(super) fn new(stall_after: Duration) -> Self {
        Self {
            is_on: false,
            held_up: (0, 0),
            stall: Stall::new(stall_after),
            broken_at: None,
            full_keys: BTreeMap::new(),
            grants: BTreeMap::new(),
        }
    }

    /// The next few keys to search. One key can be deadlocked while the others keep the limiter moving.
    fn still_keys(&mut self, admission: &Admission<Waiter>) -> Vec<Key> {
        let known = std::mem::take(&mut self.full_keys);
        for key in admission.full_keys().take(Chunks::LEN) {
            let Some(held) = admission.held(key) else {
                continue;
            };
            let since = known
                .get(&key)
                .filter(|it| it.0 == held)
                .map_or_else(Stamp::now, |it| it.1);
            self.full_keys.insert(key, (held, since));
        }
        let is_due = |(held, since): &(Held, Stamp)| {
            since.elapsed() >= LONG_WAIT || self.broken_at == Some(*held)
        };
        let due = self.full_keys.iter().filter(|it| is_due(it.1));
        let mut due = Vec::from_iter(due.map(|(key, it)| (it.1, *key)));
        due.sort_unstable();
        due.truncate(KEYS_IN_A_CHECK);
        for (_, key) in &due {
            self.full_keys
                .entry(*key)
                .and_modify(|it| it.1 = Stamp::now());
        }
        due.into_iter().map(|(_, key)| key).collect()
    }
}

impl Watched for Shared {
    fn check(&self) -> Option<Duration> {
        self.take_back_slots(LONG_WAIT);
        let (mut warning, mut may_be_deadlocked, mut still_keys) = (None, false, Vec::new());
        let period = self.inspect(|state| {
            let (admission, watch) = (&state.admission, &mut state.watch);
            let held_up = (admission.held_up, self.shed_count());
            let has_callers = admission.queued() > 0 || held_up != watch.held_up;
            (watch.held_up, watch.is_on) =
                (held_up, has_callers || state.grants.len(&self.grants) > 0);
            if !admission.lacks_slots() {
                watch.stall.clear();
            } else if has_callers {
                watch.stall.note_callers(admission.moves);
                warning = watch.stall.take_warning(admission.moves);
                let still_for = watch.stall.duration(admission.moves);
                may_be_deadlocked = admission.queued() > 0 && still_for >= Some(LONG_WAIT * 3 / 4);
            }
            still_keys = watch.still_keys(admission);
            watch.is_on.then(|| watch.stall.period())
        });
        self.report(|| Event::Checked);
        if let Some(stalled_for) = warning {
            self.warn_of_stall(stalled_for);
        }
        let mut suspects = may_be_deadlocked
            .then_some(None)
            .into_iter()
            .chain(still_keys);
        match suspects.any(|key| deadlock::break_at(self, key)) {
            true => period.map(|_| AFTER_A_DEADLOCK),
            false => period,
        }
    }
}

impl Shared {
    /// Passes on the slots that callers were given at least `patience` ago, and have not come for.
    pub(super) fn take_back_slots(&self, patience: Duration) {
        let count = self.edit(|state, _| {
            let (seen, mut count) = (std::mem::take(&mut state.watch.grants), 0);
            for ticket in Vec::from_iter(state.grants.tickets(&self.grants).take(Chunks::LEN)) {
                let since = seen.get(&ticket).copied().unwrap_or_else(Stamp::now);
                if since.elapsed() < patience {
                    state.watch.grants.insert(ticket, since);
                } else if let Some((terms, grant)) = state.grants.take(&self.grants, ticket) {
                    state
                        .admission
                        .take_back(terms.as_deref().unwrap_or(Terms::PLAIN), grant);
                    state.passed_over.insert(ticket, Verdict::TakenBack);
                    count += 1;
                }
            }
            count
        });
        if count > 0 {
            let limiter = self.title();
            tracing::info!(%limiter, count, "took slots back from waiters that are not polled");
        }
    }

    fn warn_of_stall(&self, stalled_for: Duration) {
        self.report(|| Event::Stalled);
        let entry = self.entry();
        tracing::warn!(
            limiter = %self.title(),
            stalled_for = %Age(stalled_for),
            waiting = entry.load.map(|load| load.waiting),
            holders = %Inline(&entry.children, entry.omitted),
            "stalled: callers are held up, and no slot has been freed",
        );
    }
}
