//! Closing a limiter, and waiting for it to empty.

use std::future::poll_fn;
use std::mem;
use std::time::Duration;

use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use tracing::Level;

use super::shared::Shared;
use super::state::State;
use super::stats::Event;
use crate::clock::{after, until};
use crate::error::Rejected;
use crate::owner::Owner;
use crate::task::{Drained, SETTLE, until_cut};
use crate::watch::Inline;

impl Shared {
    pub(super) fn close(&self) {
        self.edit(|state, effects| {
            state.admission.is_closed = true;
            state.trim_queue(0, Rejected::Cancelled, effects);
        });
    }

    /// Resolves once the limiter has been idle, even if work has arrived again since.
    pub(super) async fn idle(&self) {
        let mut first_seen = None;
        self.wait_for(|state| {
            let has_been_idle = *first_seen.get_or_insert(state.times_idle) != state.times_idle;
            has_been_idle || state.admission.is_idle()
        })
        .await;
        tokio::task::coop::consume_budget().await;
    }

    /// The grace also ends when `cut` fires.
    pub(super) async fn shutdown(
        &self,
        grace: Duration,
        cut: Option<&CancellationToken>,
    ) -> Drained {
        let started = Instant::now();
        let (queue_ends, grace_ends) = (after(grace / 2), after(grace));
        let mut owner = Owner::new();
        let (before, cancelled_before) = owner.enter(|| {
            self.edit(|state, effects| {
                state.admission.is_closed = true;
                // Those behind the capacity still wait for room, and were never admitted.
                state.trim_queue(state.admission.capacity, Rejected::Cancelled, effects);
                (state.admission.endings, state.admission.unstarted.cancelled)
            })
        });
        until_cut(queue_ends, cut, self.idle()).await;

        let cancelling = Instant::now();
        owner.enter(|| self.close());
        let cancel_time = cancelling.elapsed();
        until_cut(grace_ends, cut, self.idle()).await;

        self.warn_if_running();
        let (mut drained, jobs) = self.edit(|state, effects| {
            // Only work that was set aside can have joined since the close.
            let is_first = !mem::replace(&mut state.admission.is_stopping, true);
            let set_aside = state.admission.set_aside as u64 * u64::from(is_first);
            let cancelled = state.admission.unstarted.cancelled - cancelled_before + set_aside;
            state.trim_queue(0, Rejected::Cancelled, effects);
            let (admission, jobs) = (&state.admission, &state.jobs);
            let drained = Drained {
                cancelled,
                aborted: jobs.running as u64,
                abandoned: (admission.running() - jobs.running) as u64,
                cancel_time,
                ..Drained::between(before, admission.endings)
            };
            (drained, jobs.to_vec())
        });
        jobs.into_iter().for_each(|job| job.stop());
        self.revocation.fire();
        until(after(SETTLE), async {
            self.wait_for(|state| state.jobs.running == 0 && !self.revocation.has_listeners())
                .await;
            poll_fn(|cx| owner.poll_empty(cx.waker())).await;
        })
        .await;

        drained.drain_time = started.elapsed().saturating_sub(cancel_time);
        self.report(|| Event::Drained(&drained));
        drained
    }

    fn warn_if_running(&self) {
        if self.inspect(|state| state.admission.active > 0) && tracing::enabled!(Level::WARN) {
            let entry = self.entry();
            let (limiter, holders) = (self.title(), Inline(&entry.children, entry.omitted));
            tracing::warn!(%limiter, %holders, "a drain ran out of time");
        }
    }

    /// Waits until `done`, which is asked whenever the state has news.
    async fn wait_for(&self, mut done: impl FnMut(&State) -> bool) {
        loop {
            let changed = self.changed.notified();
            let is_done = self.edit(|state, _| {
                let is_done = done(state);
                state.has_idlers |= !is_done;
                is_done
            });
            if is_done {
                return;
            }
            changed.await;
        }
    }
}
