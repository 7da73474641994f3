//! The task that leases slots for one process, and sets its local limiter to match.
//!
//! 1. The server counts at least as many slots for this member as it runs or may start. So slots are
//!    taken from the local limiter before the server hears of it, and added only after.
//! 2. A lease is timed from when its renewal was sent, and ends here well before it does there.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, sleep_until};
use weirgate::{Demand, Stats, Supply};

use crate::allowance::Allowance;
use crate::error::ConnectError;
use crate::lease::Lease;
use crate::link::Link;
use crate::script::{Action, HeavyCall, Needs, Reply, Statement};
use crate::shared::{Shared, lock};

/// Renewals in a lease. Each may take until the next is due, so a cut of two fifths of one is survived.
const RENEWALS: u32 = 6;
/// The longest wait for the server, if the lease allows as much.
const REPLY_TIMEOUT: Duration = Duration::from_secs(1);
const JOIN_TIMEOUT: Duration = Duration::from_secs(5);

pub(crate) struct LimitChange {
    /// `None` ends the override.
    pub(crate) limit: Option<usize>,
    /// Told when the server has it.
    pub(crate) done: oneshot::Sender<()>,
}

pub(crate) struct Member {
    shared: Arc<Shared>,
    link: Link,
    allowance: Allowance,
    lease: Arc<Lease>,
    lease_time: Duration,
    outage_share: Option<usize>,
    next_exchange: Instant,
    built_limit: usize,
    /// As the server last heard of it.
    stated_heavy: HeavyCall,
    /// When callers that are throttled here may want slots.
    demand_grows_at: Option<Instant>,
}

impl Member {
    pub(crate) async fn join(
        shared: Arc<Shared>,
        link: Link,
        limit: usize,
        lease_time: Duration,
        outage_share: Option<usize>,
    ) -> Result<Self, ConnectError> {
        let lease = lock(&shared.lease).clone();
        let mut member = Self {
            shared,
            link,
            allowance: Allowance::new(limit),
            lease,
            lease_time,
            outage_share,
            next_exchange: Instant::now(),
            built_limit: limit,
            stated_heavy: HeavyCall::default(),
            demand_grows_at: None,
        };
        let nothing = Needs::default();
        match member.exchange(Action::Renew, nothing, JOIN_TIMEOUT).await {
            Err(error) if !(outage_share.is_some() && error.is_outage()) => Err(error),
            _ => Ok(member),
        }
    }

    /// Serves until the limiter is closed or dropped, and its work has ended.
    pub(crate) async fn run(mut self, mut changes: mpsc::Receiver<LimitChange>) {
        let time_limit = REPLY_TIMEOUT.min(self.lease_time / RENEWALS);
        let mut change = None;
        loop {
            self.check_lease();
            let (stats, needs) = self.plan();
            if changes.is_closed() || (stats.closed && stats.active + stats.queued == 0) {
                break;
            }
            if let Some(change) = change.take().or_else(|| changes.try_recv().ok()) {
                let action = Action::SetLimit(change.limit);
                if self.exchange(action, needs, time_limit).await.is_ok() {
                    _ = change.done.send(());
                }
            } else if self.has_something_to_say(needs) {
                _ = self.exchange(Action::Renew, needs, time_limit).await;
            } else {
                tokio::select! {
                    () = self.shared.wake.notified() => {}
                    () = sleep_until(self.next_look()) => {}
                    next = changes.recv() => change = next,
                }
            }
        }
        let nothing = Needs::default();
        _ = self.exchange(Action::Leave, nothing, time_limit).await;
    }

    /// Gives up the slots that should go, and says how many to keep and how many more to ask for.
    fn plan(&mut self) -> (Stats, Needs) {
        let shared = &*self.shared;
        let heard = shared.heard_share.swap(Shared::NOT_HEARD, SeqCst);
        if heard != Shared::NOT_HEARD {
            self.allowance.hear_share(heard);
        }
        // Raised before the counts are read, so that no caller slips between the two.
        shared.minds_arrivals.store(true, SeqCst);
        shared.minds_releases.store(true, SeqCst);
        self.allowance.trim(&shared.local.demand());

        let (demand, allowance) = (self.apply(), &self.allowance);
        let (stats, needs) = (demand.stats, allowance.needs(&demand));
        self.demand_grows_at = demand.grows_at;
        // Any caller that comes or goes can change which call is next, and what that needs.
        let has_weights = demand.slots > stats.queued || demand.next_weight > 1;
        let could_ask = !allowance.is_waiting() && allowance.slots < allowance.limit;
        let owes_slots = allowance.share().is_some() || needs.keep > allowance.slots;
        let minds_releases = owes_slots || has_weights || allowance.is_held_up_here || stats.closed;
        shared
            .minds_arrivals
            .store(could_ask || has_weights, SeqCst);
        shared.minds_releases.store(minds_releases, SeqCst);
        (stats, needs)
    }

    /// Sets the local limiter's supply, and gives its demand from that same moment.
    fn apply(&self) -> Demand {
        let (local, mut queue) = (&self.shared.local, self.shared.queue);
        let Allowance {
            limit,
            mut slots,
            reply,
            ..
        } = self.allowance;
        let mut of = limit;
        let is_admitting = reply.is_some_and(|reply| reply.is_admitting);
        match self.outage_share {
            Some(share) if !is_admitting => (slots, of) = (share.min(limit), share.min(limit)),
            None if reply.is_none() => return local.set_supply(Supply::Unavailable),
            _ if self.allowance.is_exhausted() => {}
            _ => {
                // Callers for whom the fleet may have slots wait for the answer outside the queue's bound.
                let unasked = limit.saturating_sub(slots.max(local.stats().active));
                queue = queue.saturating_add(unasked);
            }
        }
        local.set_supply(Supply::Slots { slots, of, queue })
    }

    fn has_something_to_say(&self, needs: Needs) -> bool {
        let has_news = self.shared.has_news.swap(false, SeqCst);
        let is_outdated = |reply: Reply| {
            let differs = needs.keep != reply.held
                || (needs.want > 0 && !reply.is_waiting)
                || (reply.is_waiting && needs.heavy != self.stated_heavy);
            differs || has_news || self.link.is_broken()
        };
        Instant::now() >= self.next_exchange || self.allowance.reply.is_some_and(is_outdated)
    }

    fn next_look(&self) -> Instant {
        let others = [
            self.allowance.next_trim(),
            self.lease.ends(),
            self.demand_grows_at,
        ];
        let others = others.into_iter().flatten();
        others.fold(self.next_exchange, Instant::min)
    }

    async fn exchange(
        &mut self,
        action: Action,
        needs: Needs,
        mut time_limit: Duration,
    ) -> Result<(), ConnectError> {
        let statement = Statement {
            action,
            needs,
            built_limit: self.built_limit,
        };
        let sent = Instant::now();
        if let Some(ends) = self.lease.ends() {
            time_limit = time_limit.min(ends - sent);
        }
        let reply = self.link.send(statement, &self.shared, time_limit).await;
        self.check_lease();
        match &reply {
            Ok(reply) => self.accept(*reply, needs, sent),
            Err(_) => self.on_failure(),
        }
        self.apply();

        let mut status = lock(&self.shared.status);
        status.round_trips += 1;
        status.limit = self.allowance.limit;
        status.is_connected = reply.is_ok();
        let reply = reply?;
        status.held = reply.held;
        status.held_by_all = reply.held_by_all;
        status.members = reply.members;
        Ok(())
    }

    fn accept(&mut self, reply: Reply, needs: Needs, sent: Instant) {
        if self.outage_share.is_none() {
            self.lease.extend(sent + self.lease_time * 4 / 5);
        }
        if self.allowance.reply.is_none() {
            tracing::info!(limit = reply.limit, "in touch with the fleet");
        }
        if reply.limit != self.allowance.limit {
            let (limit, built_with) = (reply.limit, self.built_limit);
            tracing::info!(limit, built_with, "the fleet has another limit");
        }
        self.allowance.accept(reply, needs, sent.elapsed());
        self.stated_heavy = needs.heavy;
        self.next_exchange = sent + self.lease_time / RENEWALS;
        if reply.is_waiting || reply.usable < reply.held || !reply.is_admitting {
            self.next_exchange = self.next_exchange.min(Instant::now() + reply.look_in);
        }
    }

    fn on_failure(&mut self) {
        self.allowance.lose_touch();
        self.next_exchange = self.link.retry_at();
    }

    /// Stops the work under a lease that has run out, and starts a new one.
    fn check_lease(&mut self) {
        if !self.lease.has_ended() {
            return;
        }
        tracing::warn!("the fleet's lease ran out, so the work under it is stopped");
        self.next_exchange = Instant::now();
        self.stop_work();
        self.lease = Arc::new(Lease::new());
        *lock(&self.shared.lease) = self.lease.clone();
    }

    fn stop_work(&mut self) {
        self.allowance.lose_touch();
        // The queue is emptied first, so that nobody who knows the next lease has an old slot.
        self.apply();
        self.lease.lose();
    }
}

impl Drop for Member {
    fn drop(&mut self) {
        // Work is left only if the runtime has shut down, and then nothing renews its lease.
        self.outage_share = None;
        self.stop_work();
        lock(&self.shared.status).is_connected = false;
        self.shared.left.cancel();
    }
}
