//! A limiter in a dump or a warning. Its lock is held for one chunk of its work at a time.

use std::time::Duration;

use super::callers::{Caller, Stage};
use super::shared::Shared;
use crate::owner::NodeRef;
use crate::queue::Chunks;
use crate::watch::{Activity, Details, Entry, Kind, Listed, Load, Origin, Row, Title};
use crate::watch::{all_rows, fold_at};

impl Shared {
    pub(super) fn title(&self) -> Title<'_> {
        Title(self.kind, self.name.as_deref(), Some(self.site))
    }

    /// Its entry in a dump, which takes all other rows to say what its holders wait for.
    pub(super) fn entry(&self) -> Entry {
        fold_at(&all_rows(), Activity::at(self)).expect("a live limiter is listed")
    }

    /// `visit` runs under the lock.
    pub(super) fn each_caller(&self, mut visit: impl FnMut(&Caller)) {
        let mut chunks = Chunks::default();
        chunks.read(&self.lock().callers.list, |_, caller| visit(caller));
        while !chunks.are_read() {
            // The lock is not fair: a thread that takes it again at once keeps its waiters out.
            std::thread::sleep(Duration::from_micros(50));
            chunks.read(&self.lock().callers.list, |_, caller| visit(caller));
        }
    }

    /// Visits the jobs that wait or run.
    pub(super) fn each_job(&self, mut visit: impl FnMut(&NodeRef)) {
        let end = self.lock().jobs.len();
        for start in (0..end).step_by(Chunks::LEN) {
            let jobs = self.lock().jobs.chunk(start).to_vec();
            jobs.iter()
                .filter(|job| !job.has_left())
                .for_each(&mut visit);
        }
    }
}

impl Listed for Shared {
    fn list(&self, rows: &mut Vec<Row>) {
        let (mut load, unlisted) = self.inspect(|state| {
            let (admission, callers) = (&state.admission, &state.callers);
            let stalled_for = state.watch.stall.stalled_for(admission.moves);
            let load = Load {
                used: admission.active,
                limit: admission.limit,
                waiting: admission.queued(),
                stalled_for: stalled_for.filter(|_| admission.lacks_slots()),
                ..Load::default()
            };
            let listed = state.jobs.running + callers.granted + callers.holding;
            (load, admission.running().saturating_sub(listed))
        });
        let (id, mut waiters, mut oldest) = (Activity::at(self), Vec::new(), None);
        let mut add_waiter = |origin: &Origin, is_awaited: bool| {
            oldest = Some(origin.since.min(oldest.unwrap_or(origin.since)));
            if is_awaited && waiters.last() != Some(&origin.creator) {
                waiters.push(origin.creator);
            }
        };
        let mut holders = Vec::new();
        self.each_caller(|caller| match caller.stage() {
            Stage::Queued => add_waiter(&caller.origin, true),
            _ if caller.has_slot() => holders.push(caller.row().under(id)),
            _ => {}
        });
        rows.append(&mut holders);
        self.each_job(|job| match job.is_queued() {
            true => add_waiter(&job.origin, job.is_awaited()),
            false => rows.push(job.row(Kind::Task).under(id)),
        });
        rows.extend((0..unlisted).map(|_| Row {
            site: None,
            ..Row::new(Kind::Run, Activity::NONE, self.site).under(id)
        }));
        load.oldest_wait = oldest.map(|since| since.elapsed());
        rows.push(Row::new(self.kind, id, self.site).with(Details {
            name: self.name.clone(),
            load: Some(load),
            waiters,
            ..Details::default()
        }));
    }
}
