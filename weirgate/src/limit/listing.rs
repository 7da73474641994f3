//! A limiter in a dump or a warning. Its callers list themselves, each through its `Record`.

use tokio::time::Instant;

use super::grants::SharedTerms;
use super::shared::Shared;
use crate::owner::NodeRef;
use crate::queue::Chunks;
use crate::watch::{Activity, Details, Entry, Kind, Listed, Load, Row, Title};
use crate::watch::{all_rows, fold_at};

impl Shared {
    pub(super) fn title(&self) -> Title<'_> {
        Title(self.kind, self.name.as_deref(), Some(self.site))
    }

    /// Its entry in a dump.
    pub(super) fn entry(&self) -> Entry {
        fold_at(&all_rows(), Activity::at(self)).expect("a live limiter is listed")
    }

    /// Visits the jobs that wait or run, outside the lock.
    pub(super) fn each_job(&self, mut visit: impl FnMut(&NodeRef, &SharedTerms)) {
        let end = self.lock().jobs.len();
        for start in (0..end).step_by(Chunks::LEN) {
            let jobs = self.lock().jobs.chunk(start).to_vec();
            let alive = jobs.iter().filter(|(job, _)| !job.has_left());
            alive.for_each(|(job, terms)| visit(job, terms));
        }
    }
}

impl Listed for Shared {
    fn list(&self, rows: &mut Vec<Row>) {
        let (load, holders) = self.inspect(|state| {
            let admission = &state.admission;
            let stalled_for = state.watch.stall.stalled_for(admission.moves);
            let load = Load {
                used: admission.active,
                limit: admission.limit,
                waiting: admission.queued(),
                stalled_for: stalled_for.filter(|_| admission.lacks_slots()),
                oldest_wait: None,
                throttled: admission.is_throttled(),
                next_start_in: state
                    .alarm
                    .due()
                    .map(|due| due.saturating_duration_since(Instant::now())),
                breaker_open: admission.stats().breaker_open,
                unavailable: admission.is_unavailable,
            };
            (load, admission.running() - state.grants.len(&self.grants))
        });
        let id = Activity::at(self);
        self.each_job(|job, _| {
            let row = job.row(Kind::Task).under(id);
            rows.push(match job.is_queued() {
                false => row,
                true if job.is_awaited() => row.waiting(job.origin.creator),
                true => row.waiting(Activity::NONE),
            });
        });
        rows.push(Row::new(self.kind, id, self.site).with(Details {
            name: self.name.clone(),
            load: Some(load),
            holders,
            ..Details::default()
        }));
    }
}
