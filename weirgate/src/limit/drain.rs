//! Closing a gate, and waiting for it to empty.

use std::time::Duration;

use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::Totals;
use super::gate::Gate;
use super::ledger::Ledger;
use crate::clock::{after, until};
use crate::context::Owner;
use crate::error::Rejected;
use crate::task::{Drained, SETTLE};

impl Gate {
    pub(super) fn close(&self) {
        self.edit(|ledger, effects| {
            ledger.closed = true;
            ledger.trim_queue(0, Rejected::Cancelled, effects);
        });
    }

    /// Resolves once the gate has been idle, even if work has arrived again since.
    pub(super) async fn idle(&self) {
        let mut first_seen = None;
        self.wait_for(|ledger| {
            ledger.is_idle() || *first_seen.get_or_insert(ledger.idle_epoch) != ledger.idle_epoch
        })
        .await;
        tokio::task::coop::consume_budget().await;
    }

    async fn idle_or(&self, cut: Option<&CancellationToken>) {
        match cut {
            Some(cut) => _ = cut.run_until_cancelled(self.idle()).await,
            None => self.idle().await,
        }
    }

    pub(super) fn shutdown(
        &self,
        grace: Duration,
        cut: Option<&CancellationToken>,
    ) -> impl Future<Output = Drained> {
        let before = self.edit(|ledger, effects| {
            ledger.closed = true;
            // Those behind the capacity still wait for room, and were never admitted.
            ledger.trim_queue(ledger.capacity, Rejected::Cancelled, effects);
            ledger.totals
        });
        self.drain(before, grace, cut)
    }

    async fn drain(
        &self,
        before: Totals,
        grace: Duration,
        cut: Option<&CancellationToken>,
    ) -> Drained {
        let started = Instant::now();
        let (queue_ends, grace_ends) = (after(grace / 2), after(grace));
        until(queue_ends, self.idle_or(cut)).await;

        let mut owner = Owner::default();
        let cancelling = Instant::now();
        owner.enter(|| self.close());
        let cancel_time = cancelling.elapsed();
        until(grace_ends, self.idle_or(cut)).await;

        let (stats, running, jobs) = self.edit(|ledger, _| {
            ledger.is_settling = true;
            let extra_slots = ledger.fairness().map_or(0, |fairness| fairness.extra_slots);
            (
                ledger.stats(),
                ledger.active - extra_slots,
                ledger.crew.jobs(),
            )
        });
        for job in &jobs {
            job.clone().abort(None);
        }
        self.revocation.fire();
        until(after(SETTLE), async {
            self.wait_for(|ledger| ledger.crew.busy() == 0 && !self.revocation.has_listeners())
                .await;
            owner.settled().await;
        })
        .await;

        let drained = Drained {
            finished: stats.totals.finished() - before.finished(),
            cancelled: stats.totals.cancelled - before.cancelled,
            aborted: jobs.len() as u64,
            abandoned: (running - jobs.len()) as u64,
            drain_time: started.elapsed().saturating_sub(cancel_time),
            cancel_time,
        };
        #[cfg(feature = "metrics")]
        if let Some(name) = &self.name {
            crate::Panic::contain(|| super::meter::report_shutdown(name, &drained));
        }
        drained
    }

    /// Waits until `done`, which is asked when the gate is idle and on each release once it is settling.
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
