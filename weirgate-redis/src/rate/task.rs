//! The task that leases starts for one process, one statement at a time.

use std::sync::{Arc, Mutex};
use std::task::Waker;

use tokio::sync::Notify;
use tokio::time::{Duration, Instant, sleep_until};
use tokio_util::sync::CancellationToken;

use super::account::Batch;
use super::ledger::Ledger;
use super::script::{Ask, ScriptClient, Statement};
use super::{Rates, Rules};
use crate::link::Primary;
use crate::shared::lock;

/// A start counts for up to a batch's life too long, so that is a small part of a period.
const LIVES_IN_A_PERIOD: u32 = 64;
const SHORTEST_LIFE: Duration = Duration::from_millis(2);
const LONGEST_LIFE: Duration = Duration::from_millis(100);
const MOST_DOUBLINGS: u32 = 16;
/// Statements in a lease, at least. A server that has lost its store waits a lease for all to declare.
const HEARTBEATS: u32 = 4;

/// Starts the task, which ends when `left` fires. `None` if there are no rates.
pub(crate) fn spawn(
    rules: Rules,
    primary: Primary,
    prefix: &str,
    lease: Duration,
    left: CancellationToken,
) -> Option<Arc<Rates>> {
    let (shortest, longest) = (rules.periods().min()?, rules.periods().max()?);
    let client = ScriptClient::new(primary, prefix, &rules, lease);
    let rates = Arc::new(Rates {
        ledger: Mutex::new(Ledger::new(rules, longest)),
        wake: Notify::new(),
    });
    let task = Task {
        rates: rates.clone(),
        client,
        least_life: (shortest / LIVES_IN_A_PERIOD).clamp(SHORTEST_LIFE, LONGEST_LIFE),
        heartbeat: lease / HEARTBEATS,
        remembered_for: longest + lease,
        round_trip: Duration::ZERO,
        number: 0,
        confirmed: 0,
        confirmed_at: Instant::now(),
        must_declare: false,
    };
    tokio::spawn(task.run(left));
    Some(rates)
}

struct Task {
    rates: Arc<Rates>,
    client: ScriptClient,
    least_life: Duration,
    heartbeat: Duration,
    /// How long the server keeps the number of a member that is silent.
    remembered_for: Duration,
    round_trip: Duration,
    number: u64,
    /// The last statement that the server ought to know of.
    confirmed: u64,
    confirmed_at: Instant,
    /// Whether the server lacks what was granted after that one.
    must_declare: bool,
}

impl Task {
    async fn run(mut self, left: CancellationToken) {
        let mut next_heartbeat = Instant::now();
        loop {
            let now = Instant::now();
            let (has_left, is_heartbeat) = (left.is_cancelled(), now >= next_heartbeat);
            let (wakers, asks, life, next_batch_end) = {
                let mut ledger = lock(&self.rates.ledger);
                ledger.has_left = has_left;
                if is_heartbeat {
                    ledger.expire(now);
                }
                let wakers = ledger.serve(now);
                // A caller that is polled too seldom to use a batch would otherwise never start.
                let misses = ledger.waiters.values().map(|it| it.misses).max();
                let doublings = misses.unwrap_or(0).min(MOST_DOUBLINGS);
                let life = self.least_life * (1 << doublings) + 2 * self.round_trip;
                let asks = ledger.asks(now, life);
                (wakers, asks, life, ledger.next_batch_end())
            };
            wakers.into_iter().for_each(Waker::wake);
            if !asks.is_empty() || (is_heartbeat && !has_left) {
                let next = self.exchange(&asks, life).await;
                next_heartbeat = match is_heartbeat {
                    true => next,
                    false => next.min(next_heartbeat),
                };
            } else if has_left {
                return;
            } else {
                tokio::select! {
                    () = self.rates.wake.notified() => {}
                    () = sleep_until(next_batch_end.map_or(next_heartbeat, |it| it.min(next_heartbeat))) => {}
                    () = left.cancelled() => {}
                }
            }
        }
    }

    /// Says when the next statement is due, if nothing calls for one sooner.
    async fn exchange(&mut self, asks: &[Ask], life: Duration) -> Instant {
        self.number += 1;
        let (number, sent) = (self.number, Instant::now());
        if sent > self.confirmed_at + self.remembered_for {
            (self.confirmed, self.must_declare) = (0, false);
        }
        let history = match self.must_declare {
            true => lock(&self.rates.ledger).declare(self.confirmed),
            false => Vec::new(),
        };
        let statement = Statement {
            number,
            confirmed: self.confirmed,
            life,
            history: &history,
            asks,
        };
        let reply = self.client.send(statement).await;
        let mut ledger = lock(&self.rates.ledger);
        let (wakers, next) = match reply {
            Ok(reply) if reply.seen < self.confirmed => {
                (self.confirmed, self.must_declare) = (reply.seen, true);
                // The declaration leaves unused starts out, so a refund would take them off twice.
                ledger.first_refundable = number;
                (Vec::new(), sent)
            }
            Ok(reply) => {
                (self.confirmed, self.confirmed_at, self.must_declare) = (number, sent, false);
                let batch = Batch {
                    number,
                    until: sent + life,
                    logged_at: reply.logged_at,
                };
                // One slow answer is no reason for long lives, but two are.
                self.round_trip = sent.elapsed().min(life.max(self.round_trip));
                ledger.down_until = None;
                let wakers = ledger.accept(asks, &reply.answers, batch, life);
                (wakers, sent + self.heartbeat)
            }
            Err(_) => {
                let (now, retry_at) = (Instant::now(), self.client.primary.retry_at());
                ledger.down_until = Some(retry_at.max(now + SHORTEST_LIFE));
                (ledger.serve(now), retry_at)
            }
        };
        drop(ledger);
        wakers.into_iter().for_each(Waker::wake);
        next
    }
}

impl Drop for Task {
    /// If the runtime has shut down, callers on other runtimes may still wait.
    fn drop(&mut self) {
        let mut ledger = lock(&self.rates.ledger);
        ledger.has_left = true;
        let wakers = ledger.serve(Instant::now());
        drop(ledger);
        wakers.into_iter().for_each(Waker::wake);
    }
}
