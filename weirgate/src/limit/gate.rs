//! The state that a limiter's clones share, and the one way to change it.

use std::time::Duration;

use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

use super::ledger::{Effects, Ledger};
use super::loan::Loan;
use super::queue::Place;
use crate::clock;
use crate::context::Bounds;
use crate::sync::{AtomicU64, Mutex, Ordering};

// The alignment keeps the `Arc`'s counts off the cache lines that the lock bounces between cores.
#[repr(C, align(128))]
pub(super) struct Gate {
    ledger: Mutex<Ledger>,
    pub(super) loan: Loan,
    /// A waiter whose ticket is below this has been granted its slot, and needs no lock to see so.
    granted_below: AtomicU64,
    /// Fires when a watched limiter becomes idle, and on each release by one that is closed.
    pub(super) changed: Notify,
    pub(super) revoked: CancellationToken,
    pub(super) max_wait: Option<Duration>,
    pub(super) name: Option<String>,
}

impl Gate {
    pub(super) fn new(ledger: Ledger, name: Option<String>, max_wait: Option<Duration>) -> Self {
        let gate = Self {
            ledger: Mutex::new(ledger),
            loan: Loan::new(),
            granted_below: AtomicU64::new(0),
            changed: Notify::new(),
            revoked: CancellationToken::new(),
            max_wait,
            name,
        };
        gate.edit(|_, _| ());
        gate
    }

    /// Changes the ledger, then serves the queue.
    #[inline]
    pub(super) fn edit<R>(&self, f: impl FnOnce(&mut Ledger, &mut Effects) -> R) -> R {
        let mut effects = Effects::default();
        let result = self.edit_into(&mut effects, f);
        effects.apply();
        result
    }

    /// As `edit`, but leaves the effects to the caller.
    #[inline]
    pub(super) fn edit_into<R>(
        &self,
        effects: &mut Effects,
        f: impl FnOnce(&mut Ledger, &mut Effects) -> R,
    ) -> R {
        let mut ledger = self.ledger.lock();
        if ledger.is_lent {
            self.recall(&mut ledger);
        }
        let active = ledger.active;
        let result = f(&mut ledger, effects);
        let notify = self.settle(&mut ledger, effects, active);
        drop(ledger);
        if notify {
            self.changed.notify_waiters();
        }
        result
    }

    fn recall(&self, ledger: &mut Ledger) {
        let recalled = self.loan.recall();
        ledger.is_lent = false;
        ledger.active -= recalled.free;
        ledger.totals.completed += recalled.completed;
        ledger.totals.failed += recalled.failed;
    }

    /// Restores the invariants after an edit. True if watchers are to be told.
    fn settle(&self, ledger: &mut Ledger, effects: &mut Effects, was_active: usize) -> bool {
        let was_released = ledger.active < was_active;
        ledger.grant(effects);
        if ledger.refusals.is_empty() {
            (self.granted_below).store(ledger.queue.oldest_ticket(), Ordering::Release);
        }

        let notify = ledger.is_watched && was_released && (ledger.closed || ledger.is_idle());
        if notify && ledger.is_idle() {
            ledger.is_watched = false;
            ledger.idle_epoch += 1;
        }

        let needs_every_release = ledger.closed || ledger.is_watched || !ledger.queue.is_empty();
        if !needs_every_release && ledger.active <= ledger.limit {
            ledger.active += self.loan.lend(ledger.limit - ledger.active);
            ledger.is_lent = true;
        }
        notify
    }

    #[inline]
    pub(super) fn is_granted(&self, place: Place) -> bool {
        place.ticket < self.granted_below.load(Ordering::Acquire)
    }

    /// The bounds of a wait that starts now.
    #[inline]
    pub(super) fn wait_bounds(&self, context: Bounds) -> Bounds {
        context.shortened(self.max_wait.and_then(clock::after))
    }
}
