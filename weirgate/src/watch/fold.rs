//! Makes a short tree out of any number of rows.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use foldhash::{HashMap, HashSet};

use super::activity::Activity;
use super::entry::{Entry, Kind, Load};
use super::row::{Row, Site};
use super::stamp::Stamp;
use super::text::Title;

const MOST_ROOTS: usize = 100;
const MOST_CHILDREN: usize = 12;
const MOST_LEVELS: usize = 12;
/// Once there are this many entries, only the roots get children.
const MOST_ENTRIES: usize = 500;

/// Gives the roots, and the number of those that were left out.
pub(crate) fn fold(rows: &[Row]) -> (Vec<Entry>, usize) {
    let mut tree = Tree::new(rows);
    let roots = tree.children.remove(&Activity::NONE).unwrap_or_default();
    tree.fold(roots, 0)
}

/// The entry of one row.
pub(crate) fn fold_at(rows: &[Row], id: Activity) -> Option<Entry> {
    let row = rows.iter().find(|row| row.id == id && !row.is_waiting)?;
    Some(Tree::new(rows).entry(&[row], 0))
}

struct Tree<'a> {
    children: HashMap<Activity, Vec<&'a Row>>,
    /// For work that waits, or has work beneath it that does: indexes into `titles`.
    waits: HashMap<Activity, BTreeSet<usize>>,
    titles: Vec<String>,
    /// For a limiter that has waiters: since when, and the index of its title.
    queues: HashMap<Activity, (Option<Stamp>, usize)>,
    entries: usize,
}

#[derive(PartialEq, Eq, Hash)]
struct Likeness<'a> {
    kind: Kind,
    /// The address, which is far quicker to hash than the file's name.
    site: Option<Activity>,
    name: Option<&'a str>,
    span: Option<&'a str>,
    waits: Option<&'a BTreeSet<usize>>,
    is_stalled: bool,
}

impl<'a> Tree<'a> {
    fn new(rows: &'a [Row]) -> Self {
        let waits = rows.iter().filter(|row| row.is_waiting);
        let mut wanted = HashSet::from_iter(waits.map(|row| row.id));
        wanted.extend(rows.iter().map(|row| row.parent));
        wanted.remove(&Activity::NONE);
        let known = rows
            .iter()
            .filter(|row| !row.is_waiting && wanted.contains(&row.id));
        let by_id = HashMap::from_iter(known.map(|row| (row.id, row)));
        // A younger row has only taken over the address of the parent.
        let parent_of = |row: &Row| {
            let parent = *by_id.get(&row.parent)?;
            (parent.id != row.id && (row.since.is_none() || parent.since <= row.since))
                .then_some(parent)
        };

        let mut tree = Self {
            children: HashMap::default(),
            waits: HashMap::default(),
            titles: Vec::new(),
            queues: HashMap::default(),
            entries: 0,
        };
        let mut numbers = HashMap::default();
        for row in rows {
            let parent = parent_of(row);
            if !row.is_waiting {
                let parent = parent.map_or(Activity::NONE, |parent| parent.id);
                tree.children.entry(parent).or_default().push(row);
                continue;
            }
            let Some(limiter) = parent else { continue };
            let (oldest, number) = tree.queues.entry(limiter.id).or_insert_with(|| {
                let site = limiter.site.filter(|_| limiter.name().is_none());
                let title = Title(limiter.kind, limiter.name(), site).to_string();
                let number = numbers.entry(title).or_insert_with_key(|title| {
                    tree.titles.push(title.clone());
                    tree.titles.len() - 1
                });
                (row.since, *number)
            });
            *oldest = row.since.min(*oldest);
            let mut next = by_id.get(&row.id).copied();
            while let Some(work) = next.filter(|work| work.kind >= Kind::Scope)
                && tree.waits.entry(work.id).or_default().insert(*number)
            {
                next = parent_of(work);
            }
        }
        tree
    }

    fn fold(&mut self, siblings: Vec<&'a Row>, level: usize) -> (Vec<Entry>, usize) {
        let mut alike = HashMap::<_, Vec<_>>::default();
        for row in siblings {
            let likeness = Likeness {
                kind: row.kind,
                site: row.site.map(|site: Site| Activity::at(site)),
                name: row.name(),
                span: row.span,
                waits: self.waits.get(&row.id),
                is_stalled: row.load().is_some_and(|load| load.stalled_for.is_some()),
            };
            alike.entry(likeness).or_default().push(row);
        }
        let mut sets = Vec::from_iter(alike.into_values());
        sets.sort_by_cached_key(|set| {
            let (first, load) = (set[0], set[0].load().copied().unwrap_or_default());
            let oldest = set.iter().filter_map(|row| row.since).min();
            let urgency = Reverse((load.stalled_for.is_some(), load.waiting > 0));
            (
                urgency,
                first.kind.min(Kind::Scope),
                oldest,
                first.name(),
                first.site,
            )
        });

        let room = match level {
            0 => MOST_ROOTS,
            1 => MOST_CHILDREN,
            MOST_LEVELS.. => 0,
            _ => MOST_CHILDREN.min(MOST_ENTRIES.saturating_sub(self.entries)),
        };
        let omitted = sets.drain(room.min(sets.len())..).map(|it| it.len()).sum();
        self.entries += sets.len();
        let entries = sets.iter().map(|set| self.entry(set, level)).collect();
        (entries, omitted)
    }

    fn entry(&mut self, set: &[&'a Row], level: usize) -> Entry {
        let ids = set.iter().filter(|row| row.id != Activity::NONE);
        let children = ids
            .filter_map(|row| self.children.remove(&row.id))
            .flatten()
            .collect::<Vec<_>>();
        let (first, details) = (set[0], || set.iter().flat_map(|row| &row.details));
        let holders: usize = details().map(|it| it.holders).sum();
        let unrecorded = holders.saturating_sub(children.len());
        let (mut children, omitted) = self.fold(children, level + 1);
        children.extend((unrecorded > 0).then(|| Entry::unrecorded_runs(unrecorded)));
        let queues = set.iter().filter_map(|row| self.queues.get(&row.id)?.0);
        let oldest_wait = queues.min().map(Stamp::elapsed);
        let load = details().filter_map(|it| it.load).reduce(add);
        let waits = self.waits.get(&first.id).into_iter().flatten();
        Entry {
            kind: first.kind,
            name: first.name().map(str::to_owned),
            site: first.site,
            count: set.len(),
            age: set
                .iter()
                .filter_map(|row| row.since)
                .min()
                .map(|it| it.elapsed()),
            span: first.span,
            waiting_for: waits
                .take(MOST_CHILDREN)
                .map(|&it| self.titles[it].clone())
                .collect(),
            deadline_in: details().filter_map(|it| it.deadline_in).min(),
            running: details().filter_map(|it| it.running).reduce(|a, b| a + b),
            load: load.map(|load| Load {
                oldest_wait: oldest_wait.filter(|_| load.waiting > 0),
                ..load
            }),
            children,
            omitted,
        }
    }
}

impl Entry {
    /// Calls of `run` that are in their first poll.
    fn unrecorded_runs(count: usize) -> Self {
        Self {
            kind: Kind::Run,
            name: None,
            site: None,
            count,
            age: None,
            span: None,
            waiting_for: Vec::new(),
            deadline_in: None,
            running: None,
            load: None,
            children: Vec::new(),
            omitted: 0,
        }
    }
}

fn add(a: Load, b: Load) -> Load {
    Load {
        used: a.used.saturating_add(b.used),
        limit: a.limit.saturating_add(b.limit),
        waiting: a.waiting + b.waiting,
        oldest_wait: None,
        stalled_for: a.stalled_for.max(b.stalled_for),
        throttled: a.throttled || b.throttled,
        next_start_in: a.next_start_in.into_iter().chain(b.next_start_in).min(),
        breaker_open: a.breaker_open || b.breaker_open,
        unavailable: a.unavailable || b.unavailable,
    }
}
