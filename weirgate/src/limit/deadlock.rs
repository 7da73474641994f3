//! Finding limiters whose slots are all held by work that waits for those same limiters.
//!
//! 1. Each holder, and all work that it awaits, is [asked](probe) what can wake it. Any doubt ends
//!    the search: a permit, work that does not answer, or a wait for anything but a slot.
//! 2. Answers come one after another, so the search is made twice and has to find the same.
//! 3. Only a limiter that each of the others waits for in turn is acted on. One that merely waits
//!    for a deadlock further on is freed when that is broken.

use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::fairness::Held;
use super::grants::SharedTerms;
use super::shared::Shared;
use super::terms::{Key, Terms};
use crate::error::Rejected;
use crate::watch::probe::{self, LONG_WAIT, Need, Waiting};
use crate::watch::{Activity, Title, all_rows};

/// The most steps of a cycle that an event spells out.
const MOST_SHOWN: usize = 8;

/// The slots of the limiter at this address: all of them, or those that `key_limit` gives one key.
type Slots = (Activity, Key);

/// A wait, and what it is for.
type Place = (Waiting, Slots);

#[derive(Default)]
struct Search {
    limiters: BTreeMap<Slots, Stuck>,
    answers: HashMap<Activity, Vec<Need>>,
    waits: BTreeSet<Place>,
    unvisited: Vec<(Arc<Shared>, Key)>,
}

struct Stuck {
    shared: Arc<Shared>,
    held: Held,
    /// Each with the waits that are beneath it.
    holders: Vec<(Activity, Vec<Place>)>,
}

/// Refuses the newest wait of a deadlock that `shared`, or its `key`, is part of. True if there was one.
pub(super) fn break_at(shared: &Shared, key: Key) -> bool {
    try_break(shared, key).is_some()
}

fn try_break(shared: &Shared, key: Key) -> Option<()> {
    let search =
        Search::from(shared, key).filter(|it| it.all_wait_for((Activity::at(shared), key)))?;
    let &(
        Waiting {
            since,
            ticket,
            site,
        },
        id,
    ) = search.waits.last()?;
    let Stuck {
        shared: victim,
        held,
        ..
    } = &search.limiters[&id];
    let is_repeat = victim.lock().watch.broken_at == Some(*held);
    if (since.elapsed() < LONG_WAIT && !is_repeat) || !Search::from(shared, key)?.is_like(&search) {
        return None;
    }
    // The refusal's effects come after the edit, so the event is out before anyone is woken.
    let log = || {
        let (limiter, cycle) = (victim.title(), search.cycle());
        match is_repeat {
            false => tracing::error!(%limiter, %site, %cycle, "deadlock: refused the newest wait"),
            true => tracing::debug!(%limiter, %site, "deadlock: refused another wait"),
        }
    };
    victim
        .edit_then(log, |state, effects| {
            state.watch.broken_at = Some(*held);
            state.admission.held(id.1) == Some(*held)
                && state.refuse_waiter(ticket, Rejected::Deadlock, effects)
        })
        .then_some(())
}

impl Search {
    /// All that `start` waits for, if none of it can go on.
    fn from(start: &Shared, key: Key) -> Option<Self> {
        let mut search = Self::default();
        search
            .unvisited
            .extend(start.me.upgrade().map(|it| (it, key)));
        while let Some((shared, key)) = search.unvisited.pop() {
            let id = (Activity::at(&*shared), key);
            if !search.limiters.contains_key(&id) {
                let stuck = search.visit(shared, key)?;
                search.limiters.insert(id, stuck);
            }
        }
        Some(search)
    }

    fn visit(&mut self, shared: Arc<Shared>, key: Key) -> Option<Stuck> {
        let (mut found, mut slots) = (Vec::new(), 0);
        let mut add = |terms: &SharedTerms, need: &dyn Fn() -> Need| {
            let terms = terms.as_deref().unwrap_or(Terms::PLAIN);
            if key.is_none() || terms.key == key {
                found.push(need());
                slots += terms.weight;
            }
        };
        let held = shared.inspect(|state| {
            let may_be_all = state.nested.len() + state.jobs.running == state.admission.running();
            let held = state
                .admission
                .held(key)
                .filter(|_| may_be_all || key.is_some())?;
            state
                .nested
                .iter()
                .for_each(|(_, (need, terms))| add(terms, &|| need.clone()));
            Some(held)
        })?;
        shared.each_job(|job, terms| {
            if !job.is_queued() {
                add(terms, &|| job.need());
            }
        });
        if slots != held.slots {
            return None;
        }
        let holders = found.into_iter().map(|holder| match holder {
            Need::Work(id, _) => Some((id, self.waits_beneath(holder)?)),
            _ => None,
        });
        let holders = holders.collect::<Option<_>>()?;
        Some(Stuck {
            shared,
            held,
            holders,
        })
    }

    fn waits_beneath(&mut self, holder: Need) -> Option<Vec<Place>> {
        let (mut needs, mut seen, mut places) = (vec![holder], HashSet::default(), Vec::new());
        while let Some(need) = needs.pop() {
            match need {
                Need::Unknown => return None,
                Need::Work(work, _) if !seen.insert(work) => {}
                Need::Work(work, waker) => {
                    let answer = match self.answers.entry(work) {
                        Entry::Occupied(known) => known.into_mut(),
                        Entry::Vacant(new) => new.insert(probe::ask(work, waker.as_ref())?),
                    };
                    needs.extend_from_slice(answer);
                }
                Need::Slot(limiter, waiting) => {
                    let shared = limiter.upgrade()?.downcast::<Shared>().ok()?;
                    let (key, due) = shared.lock().admission.stuck_behind(waiting.ticket)?;
                    if !probe::is_far_off(due) {
                        return None;
                    }
                    let place = (waiting, (Activity::at(&*shared), key));
                    self.waits.insert(place);
                    self.unvisited.push((shared, key));
                    places.push(place);
                }
            }
        }
        (!places.is_empty()).then_some(places)
    }

    fn all_wait_for(&self, limiter: Slots) -> bool {
        let mut reached = BTreeSet::from([limiter]);
        let leads_there = |reached: &BTreeSet<_>, (id, stuck): &(&Slots, &Stuck)| {
            let mut places = stuck.holders.iter().flat_map(|holder| &holder.1);
            !reached.contains(*id) && places.any(|place| reached.contains(&place.1))
        };
        while let Some((id, _)) = self.limiters.iter().find(|it| leads_there(&reached, it)) {
            reached.insert(*id);
        }
        reached.len() == self.limiters.len()
    }

    fn is_like(&self, other: &Self) -> bool {
        let moves = |it: &Self| Vec::from_iter(it.limiters.iter().map(|(id, it)| (*id, it.held)));
        moves(self) == moves(other)
            && self.waits == other.waits
            && self.answers.len() == other.answers.len()
    }

    fn cycle(&self) -> String {
        let (rows, mut steps) = (all_rows(), BTreeSet::new());
        let holders = rows
            .iter()
            .filter(|it| !it.is_waiting && self.answers.contains_key(&it.id));
        let titles =
            HashMap::from_iter(holders.map(|it| (it.id, Title(it.kind, it.name(), it.site))));
        for stuck in self.limiters.values() {
            let held = stuck.shared.title();
            for (holder, places) in &stuck.holders {
                let Some(holder) = titles.get(holder) else {
                    continue;
                };
                steps.extend(places.iter().map(|(waiting, limiter)| {
                    let wanted = self.limiters[limiter].shared.title();
                    let (file, line) = (waiting.site.file(), waiting.site.line());
                    format!("{holder} holds {held}, and waits at {file}:{line} for {wanted}")
                }));
            }
        }
        Vec::from_iter(steps.into_iter().take(MOST_SHOWN)).join(" | ")
    }
}
