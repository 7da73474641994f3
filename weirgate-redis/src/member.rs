//! The task that leases slots for one process, and sets its local limiter to match.
//!
//! 1. The server counts at least as many slots for this member as it runs or may start. So slots are
//!    taken from the local limiter before the server hears of it, and added only after.
//! 2. A lease is timed from when its renewal was sent, and ends here well before it does there.
//! 3. While others wait, idle slots go back at once, and those above this member's share after a
//!    turn. Otherwise slots pass between local callers with no round trip.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, sleep_until, timeout};
use weirgate::Stats;

use crate::error::ConnectError;
use crate::lease::Lease;
use crate::link::{Action, Link, Reply, Statement};
use crate::shared::{Shared, lock};

/// How long slots above the share may pass between local callers while other members wait.
const TURN: Duration = Duration::from_millis(20);
/// How long idle slots are kept while no member waits.
const LINGER: Duration = Duration::from_millis(100);
/// How long other members are given to hand back idle slots, before the fleet counts as full.
const RECALL: Duration = Duration::from_millis(50);
/// Renewals in a lease. Each may take until the next is due, so a cut of two fifths of one is survived.
const RENEWALS: u32 = 6;
/// The longest wait for the server, if the lease allows as much.
const PATIENCE: Duration = Duration::from_secs(1);
/// The pause after a failed exchange is between this and twice this.
const RETRY: Duration = Duration::from_millis(50);

/// A new limit, and who is told when the server has it.
pub(crate) type LimitChange = (usize, oneshot::Sender<()>);

pub(crate) struct Member {
    shared: Arc<Shared>,
    link: Link,
    lease: Arc<Lease>,
    lease_time: Duration,
    outage_share: Option<usize>,
    limit: usize,
    /// The server's last word. `None` while it cannot be reached.
    reply: Option<Reply>,
    /// The slots that may take new work.
    slots: usize,
    next_exchange: Instant,
    turn_ends: Instant,
    /// Set while slots that other members hold idle may be on their way here.
    recall_ends: Option<Instant>,
    /// When idle slots are next looked for, and the work that had ended at the last look.
    linger: (Instant, u64),
}

impl Member {
    pub(crate) async fn join(
        shared: Arc<Shared>,
        link: Link,
        limit: usize,
        lease_time: Duration,
        outage_share: Option<usize>,
    ) -> Result<Self, ConnectError> {
        let (now, lease) = (Instant::now(), lock(&shared.lease).clone());
        let mut member = Self {
            shared,
            link,
            lease,
            lease_time,
            outage_share,
            limit,
            reply: None,
            slots: 0,
            next_exchange: now,
            turn_ends: now,
            recall_ends: None,
            linger: (now, 0),
        };
        member
            .exchange(member.statement(Action::Renew, 0, 0), 5 * PATIENCE)
            .await?;
        if member.limit != limit {
            tracing::warn!(
                given = limit,
                fleet = member.limit,
                "the fleet already has another limit"
            );
        }
        Ok(member)
    }

    /// Serves until the limiter is closed or dropped, and its work has ended.
    pub(crate) async fn run(mut self, mut changes: mpsc::Receiver<LimitChange>) {
        let patience = PATIENCE.min(self.lease_time / RENEWALS);
        let mut change = None;
        loop {
            self.check_lease();
            let (stats, keep, want) = self.plan();
            if changes.is_closed() || (stats.closed && stats.active + stats.queued == 0) {
                _ = self
                    .exchange(self.statement(Action::Leave, 0, 0), patience)
                    .await;
                return;
            }
            if let Some((limit, done)) = change.take().or_else(|| changes.try_recv().ok()) {
                let statement = Statement {
                    limit,
                    ..self.statement(Action::SetLimit, keep, want)
                };
                if self.exchange(statement, patience).await.is_ok() {
                    _ = oneshot::Sender::send(done, ());
                }
            } else if self.has_something_to_say(keep, want) {
                _ = self
                    .exchange(self.statement(Action::Renew, keep, want), patience)
                    .await;
            } else {
                tokio::select! {
                    () = self.shared.wake.notified() => {}
                    () = sleep_until(self.next_look()) => {}
                    next = changes.recv() => change = next,
                }
            }
        }
    }

    /// Gives up the slots that should go, and says how many to keep and how many more to ask for.
    fn plan(&mut self) -> (Stats, usize, usize) {
        let (shared, now) = (&*self.shared, Instant::now());
        let heard = shared.heard_share.swap(Shared::NOT_HEARD, SeqCst);
        if let Some(reply) = self.reply.as_mut().filter(|_| heard != Shared::NOT_HEARD) {
            reply.share = Some(heard);
        }
        self.recall_ends.take_if(|ends| *ends <= now);
        // Raised before the counts are read, so that no caller slips between the two.
        shared.minds_arrivals.store(true, SeqCst);
        shared.minds_releases.store(true, SeqCst);
        let stats = shared.local.stats();
        let demand = stats.active + stats.queued;

        let share = self.reply.and_then(|reply| reply.share);
        if let Some(share) = share {
            let most = if now < self.turn_ends {
                demand
            } else {
                share.min(demand)
            };
            self.slots = self.slots.min(most);
        } else if now >= self.linger.0 {
            let ended = stats.totals.completed + stats.totals.failed;
            if ended == self.linger.1 {
                self.slots = self.slots.min(demand);
            }
            self.linger = (now + LINGER, ended);
        }

        let stats = self.apply();
        let keep = self.slots.max(stats.active);
        let want = (stats.active + stats.queued)
            .min(self.limit)
            .saturating_sub(keep);
        let is_asking = self.reply.is_some_and(|reply| reply.is_waiting);
        let minds_releases = share.is_some() || keep > self.slots || stats.closed;
        shared
            .minds_arrivals
            .store(!is_asking && self.slots < self.limit, SeqCst);
        shared.minds_releases.store(minds_releases, SeqCst);
        (stats, keep, want)
    }

    /// Sets the local limiter's bounds, and gives its counts from that same moment.
    fn apply(&self) -> Stats {
        let Shared {
            local,
            queue,
            is_refusing,
            ..
        } = &*self.shared;
        is_refusing.store(self.reply.is_none() && self.outage_share.is_none(), SeqCst);
        match (self.reply, self.outage_share) {
            (Some(reply), _) if reply.is_waiting && self.recall_ends.is_none() => {
                local.set_bounds(self.slots, *queue)
            }
            // Callers for whom the fleet may have slots wait for the answer outside the queue's bound.
            (Some(_), _) => {
                let unasked = self
                    .limit
                    .saturating_sub(self.slots.max(local.stats().active));
                local.set_bounds(self.slots, queue.saturating_add(unasked))
            }
            (None, Some(share)) => local.set_bounds(share.min(self.limit), *queue),
            (None, None) => local.set_bounds(0, 0),
        }
    }

    fn has_something_to_say(&self, keep: usize, want: usize) -> bool {
        let has_news = self.shared.has_news.swap(false, SeqCst);
        let differs = |reply: Reply| keep < reply.held || (want > 0 && !reply.is_waiting);
        Instant::now() >= self.next_exchange
            || (self.reply).is_some_and(|reply| has_news || differs(reply) || self.link.is_broken())
    }

    fn next_look(&self) -> Instant {
        let trim = match self.reply.and_then(|reply| reply.share) {
            Some(share) => (self.slots > share).then_some(self.turn_ends),
            None => (self.slots > 0).then_some(self.linger.0),
        };
        trim.into_iter()
            .chain(self.recall_ends)
            .chain(self.lease.ends())
            .fold(self.next_exchange, Instant::min)
    }

    fn statement(&self, action: Action, keep: usize, want: usize) -> Statement {
        Statement {
            action,
            keep,
            want,
            limit: self.limit,
        }
    }

    async fn exchange(
        &mut self,
        statement: Statement,
        patience: Duration,
    ) -> Result<(), ConnectError> {
        let sent = Instant::now();
        let patience = (self.lease.ends()).map_or(patience, |ends| patience.min(ends - sent));
        let reply = match timeout(patience, self.link.send(statement, &self.shared)).await {
            Ok(reply) => reply.map_err(ConnectError::from),
            Err(_) => Err(ConnectError("the server did not answer in time".to_owned())),
        };
        self.check_lease();
        match &reply {
            Ok(reply) => self.accept(*reply, statement, sent),
            Err(error) => self.suffer(error),
        }
        self.apply();

        let mut status = lock(&self.shared.status);
        status.round_trips += 1;
        (status.limit, status.is_connected) = (self.limit, reply.is_ok());
        let reply = reply?;
        (status.held, status.held_by_all, status.members) =
            (reply.held, reply.held_by_all, reply.members);
        Ok(())
    }

    fn accept(&mut self, reply: Reply, statement: Statement, sent: Instant) {
        let now = Instant::now();
        if self.outage_share.is_none() {
            self.lease.extend(sent + self.lease_time * 4 / 5);
        }
        if reply.held > statement.keep {
            self.turn_ends = now + TURN;
            self.linger.0 = now + LINGER;
        }
        // Slots that are kept only until their work ends stay closed to new work while others wait.
        let closing = statement
            .keep
            .saturating_sub(self.slots.max(reply.share.unwrap_or(usize::MAX)));
        self.slots = reply.usable.saturating_sub(closing);
        self.limit = reply.limit;
        // Members keep idle slots only while nobody waits, so only the first to wait can expect some.
        let was_calm = self
            .reply
            .is_none_or(|last| !last.is_waiting && last.share.is_none());
        if was_calm && reply.is_waiting && reply.share.is_none() {
            self.recall_ends = Some(now + RECALL + 2 * (now - sent));
        }
        self.next_exchange = sent + self.lease_time / RENEWALS;
        if reply.is_waiting || reply.usable < reply.held {
            self.next_exchange = self.next_exchange.min(now + reply.look_in);
        }
        if self.reply.replace(reply).is_none() {
            tracing::info!(limit = reply.limit, "in touch with the fleet");
        }
    }

    fn suffer(&mut self, error: &ConnectError) {
        if self.reply.take().is_some() {
            tracing::warn!(cause = error.0, "lost touch with the fleet");
        }
        self.slots = 0;
        self.next_exchange = Instant::now() + RETRY.mul_f64(1.0 + fastrand::f64());
    }

    /// Stops the work under a lease that has run out, and starts a new one.
    fn check_lease(&mut self) {
        if !self.lease.has_ended() {
            return;
        }
        tracing::warn!("the fleet's lease ran out, so the work under it is stopped");
        (self.reply, self.slots, self.next_exchange) = (None, 0, Instant::now());
        // The queue is emptied first, so that nobody who knows the new lease has an old slot.
        self.apply();
        self.lease.lose();
        self.lease = Arc::new(Lease::new());
        *lock(&self.shared.lease) = self.lease.clone();
    }
}

impl Drop for Member {
    fn drop(&mut self) {
        // Work is left only if the runtime has shut down, and then nothing renews its lease.
        (self.reply, self.outage_share) = (None, None);
        self.apply();
        self.lease.lose();
        lock(&self.shared.status).is_connected = false;
        self.shared.left.cancel();
    }
}
