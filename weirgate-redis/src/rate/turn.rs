//! One caller's wait for its slots and then for a start.

use std::cmp::Reverse;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use tokio::time::Instant;
use weirgate::{Priority, Rejected, Tentative, Terms};

use super::Rates;
use super::ledger::{Ledger, Place, Verdict, Waiter};
use crate::shared::lock;

pub(crate) struct Turn {
    rates: Arc<Rates>,
    key: Option<u64>,
    priority: Priority,
    /// Set while the ledger has it as a waiter, or has its verdict.
    place: Option<Place>,
    misses: u32,
}

impl Turn {
    pub(crate) fn new(rates: Arc<Rates>, terms: &Terms) -> Self {
        Self {
            rates,
            key: terms.key_hash(),
            priority: terms.get_priority(),
            place: None,
            misses: 0,
        }
    }

    /// Ready when `local` has its slots and may start this instant, or is refused.
    ///
    /// Calls `on_put_back` when it has given slots back.
    pub(crate) fn poll(
        &mut self,
        mut local: Pin<&mut Tentative>,
        cx: &mut Context<'_>,
        on_put_back: impl Fn(),
    ) -> Poll<Result<(), Rejected>> {
        loop {
            let slots = local.as_mut().poll_slots(cx);
            if slots != Poll::Ready(Ok(())) {
                self.leave();
                return slots;
            }
            let Poll::Ready(verdict) = self.poll_verdict(local.as_mut(), cx) else {
                // The caller may not be polled again for a long time.
                local.set_aside();
                return Poll::Pending;
            };
            match verdict {
                Verdict::Start(_) => return Poll::Ready(Ok(())),
                Verdict::Wait(pause) => local.as_mut().put_back(pause, cx),
                Verdict::Unavailable => local.as_mut().refuse(Rejected::Unavailable),
            }
            on_put_back();
        }
    }

    fn poll_verdict(&mut self, local: Pin<&mut Tentative>, cx: &mut Context<'_>) -> Poll<Verdict> {
        if self.place.is_none()
            && let Some(verdict) = lock(&self.rates.ledger).decide(self.key, Instant::now())
        {
            return Poll::Ready(verdict);
        }
        let place =
            (self.place.take()).unwrap_or_else(|| (Reverse(self.priority), local.arrival()));
        let (key, waker) = (self.key, cx.waker().clone());
        let mut ledger = lock(&self.rates.ledger);
        let now = Instant::now();
        match ledger.verdicts.remove(&place) {
            Some(Verdict::Start(taken)) if taken.iter().flatten().any(|it| it.1.until <= now) => {
                give_back(&mut ledger, Verdict::Start(taken));
                self.misses += 1;
            }
            // The wait that the server gave has partly passed, so it is worked out again.
            Some(Verdict::Wait(_)) => {
                if let Some(verdict) = ledger.decide(key, now) {
                    return Poll::Ready(verdict);
                }
            }
            Some(verdict) => return Poll::Ready(verdict),
            None => {}
        }
        if ledger.has_left {
            return Poll::Ready(Verdict::Unavailable);
        }
        let misses = self.misses;
        let _stale = ledger.waiters.insert(place, Waiter { key, waker, misses });
        drop(ledger);
        self.place = Some(place);
        self.rates.wake.notify_one();
        Poll::Pending
    }

    /// Gives up its place in the ledger, and any start that it was given.
    fn leave(&mut self) {
        let Some(place) = self.place.take() else {
            return;
        };
        let mut ledger = lock(&self.rates.ledger);
        let _waiter = ledger.waiters.remove(&place);
        if let Some(verdict) = ledger.verdicts.remove(&place) {
            give_back(&mut ledger, verdict);
        }
        drop(ledger);
        self.rates.wake.notify_one();
    }
}

fn give_back(ledger: &mut Ledger, verdict: Verdict) {
    if let Verdict::Start(taken) = verdict {
        for (name, batch) in taken.into_iter().flatten() {
            ledger.refund(name, batch, 1);
        }
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        self.leave();
    }
}
