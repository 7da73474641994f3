//! Closing a gate, and waiting for it to empty.

use std::time::Duration;

use tokio::time::Instant;

use super::gate::Gate;
use super::ledger::Ledger;
use crate::clock::{after, until};
use crate::context::Owner;
use crate::task::{Drained, JobRef, SETTLE};

impl Gate {
    pub(super) fn close(&self) {
        self.edit(|ledger, effects| {
            ledger.closed = true;
            ledger.cancel_queue(effects);
        });
    }

    /// Resolves once the gate has been idle, even if work has arrived again since.
    pub(super) async fn idle(&self) {
        let mut first_seen = None;
        self.wait_for(|ledger| {
            ledger.is_idle() || *first_seen.get_or_insert(ledger.idle_epoch) != ledger.idle_epoch
        })
        .await;
    }

    pub(super) async fn shutdown(&self, grace: Duration) -> Drained {
        let started = Instant::now();
        let (queue_ends, grace_ends) = (after(grace / 2), after(grace));
        let before = self.edit(|ledger, _| {
            ledger.closed = true;
            ledger.totals
        });
        until(queue_ends, self.idle()).await;

        let mut owner = Owner::default();
        let cancelling = Instant::now();
        owner.enter(|| self.close());
        let cancel_time = cancelling.elapsed();
        until(grace_ends, self.idle()).await;

        let (stats, jobs) = self.edit(|ledger, _| {
            let jobs: Vec<JobRef> = ledger.jobs.iter().map(|(_, job)| job.clone()).collect();
            (ledger.stats(), jobs)
        });
        jobs.iter().for_each(|job| job.abort());
        self.revoked.cancel();
        until(after(SETTLE), async {
            self.wait_for(|ledger| ledger.jobs.is_empty() && ledger.revocable == 0)
                .await;
            owner.settled().await;
        })
        .await;

        Drained {
            finished: stats.totals.finished() - before.finished(),
            cancelled: stats.totals.cancelled - before.cancelled,
            aborted: jobs.len() as u64,
            abandoned: (stats.active - jobs.len()) as u64,
            drain_time: started.elapsed().saturating_sub(cancel_time),
            cancel_time,
        }
    }

    /// Waits until `done`, which is asked when the gate is idle and on each release once it is closed.
    async fn wait_for(&self, mut done: impl FnMut(&Ledger) -> bool) {
        loop {
            let changed = self.changed.notified();
            let is_done = self.edit(|ledger, _| {
                let is_done = done(ledger);
                ledger.is_watched |= !is_done;
                is_done
            });
            if is_done {
                return;
            }
            changed.await;
        }
    }
}
