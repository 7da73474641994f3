//! The state that a limiter's clones share, and the one way to change it.

use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use tokio::sync::Notify;

use super::Stats;
use super::effects::Effects;
use super::ledger::Ledger;
use super::loan::Loan;
use super::lobby::{Behind, Lobby};
use super::queue::Ticket;
use super::revocation::Revocation;
use crate::clock;
use crate::context::{Bounds, Signal};
use crate::error::Rejected;
use crate::sync::{AtomicU8, AtomicU64, Gap, Mutex, Ordering};

/// How an open gate stood after the last edit.
#[derive(Clone, Copy)]
pub(super) enum Pressure {
    /// A slot is free, and is not on loan.
    Free,
    /// The loan, the lobby or the ledger has to decide.
    Unknown,
    /// No slot is free.
    Busy,
    /// No place in the queue is free either.
    Full,
}

/// Who makes an edit, which decides what becomes of the lobby and the loan.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Editor {
    /// Is likely to submit more, so the lobby is opened.
    Submitter,
    /// Only takes from the front of the queue or the line, so the lobby stays as it is.
    Worker,
    /// Only its edits lend slots, since jobs cannot use a loan.
    Other,
}

#[repr(C)]
pub(super) struct Gate {
    /// Keeps the `Arc`'s counts off the cache lines that pass between cores.
    _gap: Gap,
    pub(super) loan: Loan,
    /// A waiter whose ticket is below this has been granted its slot, and needs no lock to see so.
    granted_below: AtomicU64,
    pressure: AtomicU8,
    ledger: Mutex<Ledger>,
    /// Refusals that were made on `pressure` alone.
    shed: AtomicU64,
    /// Fires when a watched limiter becomes idle, and on each release by one that is settling.
    pub(super) changed: Notify,
    pub(super) revocation: Revocation,
    pub(super) name: Option<String>,
    pub(super) max_wait: Option<Duration>,
    /// Set for a group.
    pub(super) signal: OnceLock<Signal>,
    this: Weak<Self>,
    pub(super) lobby: Lobby,
}

impl Gate {
    pub(super) fn new(
        ledger: Ledger,
        name: Option<String>,
        max_wait: Option<Duration>,
    ) -> Arc<Self> {
        // A limiter with extras reports its first figures. Others wait for their first caller.
        let has_extras = ledger.extras.is_some();
        let gate = Arc::new_cyclic(|this| Self {
            _gap: Gap::default(),
            loan: Loan::new(),
            granted_below: AtomicU64::new(0),
            pressure: AtomicU8::new(Pressure::Free as u8),
            ledger: Mutex::new(ledger),
            shed: AtomicU64::new(0),
            changed: Notify::new(),
            revocation: Revocation::default(),
            max_wait,
            name,
            signal: OnceLock::new(),
            this: this.clone(),
            lobby: Lobby::default(),
        });
        if has_extras {
            gate.edit(|_, _| ());
        }
        gate
    }

    pub(super) fn shared(&self) -> Arc<Self> {
        self.this.upgrade().expect("a gate is in use")
    }

    /// Changes the ledger, then serves the queue.
    #[inline]
    pub(super) fn edit<R>(&self, f: impl FnOnce(&mut Ledger, &mut Effects) -> R) -> R {
        self.edit_as(Editor::Other, f)
    }

    #[inline]
    pub(super) fn edit_as<R>(
        &self,
        editor: Editor,
        f: impl FnOnce(&mut Ledger, &mut Effects) -> R,
    ) -> R {
        let mut effects = Effects::default();
        let mut ledger = match editor {
            Editor::Other => self.ledger.lock_very_busy(),
            Editor::Submitter | Editor::Worker => self.ledger.lock_busy(),
        };
        if ledger.is_lent {
            self.recall(&mut ledger);
        }
        if ledger.lobby != Behind::Nothing && editor != Editor::Worker {
            self.lobby.close(&mut ledger);
        }
        let was_active = ledger.active;
        let result = f(&mut ledger, &mut effects);
        let was_released = ledger.active < was_active;

        let mut opens_lobby = editor == Editor::Submitter;
        loop {
            ledger.grant(&mut effects);
            if !ledger.is_lobby_next() {
                break;
            }
            self.lobby.close(&mut ledger);
            opens_lobby = true;
        }
        if ledger.extras.is_some() {
            ledger.settle_extras(&mut effects);
        } else if opens_lobby {
            self.lobby.open(&mut ledger);
        }
        if ledger.timer.is_some() && ledger.queue.is_empty() {
            ledger.ring_timer(true, &mut effects);
        }
        // A paused limiter becomes idle with no release, when its last waiter leaves.
        let notify =
            ledger.is_watched && (was_released || ledger.is_idle()) && ledger.tell_watchers();
        self.publish(&mut ledger, editor);
        drop(ledger);

        effects.apply(self);
        if notify {
            self.changed.notify_waiters();
        }
        result
    }

    /// Reaches the parts of the ledger that have no bearing on slots or the queue.
    pub(super) fn peek<R>(&self, f: impl FnOnce(&mut Ledger) -> R) -> R {
        f(&mut self.ledger.lock_busy())
    }

    fn recall(&self, ledger: &mut Ledger) {
        let recalled = self.loan.recall();
        ledger.is_lent = false;
        ledger.active -= recalled.free;
        ledger.totals.completed += recalled.completed;
        ledger.totals.failed += recalled.failed;
    }

    /// Updates all that callers read without the lock.
    #[inline]
    fn publish(&self, ledger: &mut Ledger, editor: Editor) {
        let pressure = if ledger.closed || ledger.extras.is_some() || ledger.lobby == Behind::Line {
            Pressure::Unknown
        } else if ledger.active >= ledger.limit {
            match ledger.room() {
                0 => Pressure::Full,
                _ => Pressure::Busy,
            }
        } else if editor == Editor::Other && !ledger.is_watched {
            // With a slot free and no extras, nobody is queued.
            ledger.active += self.loan.lend(ledger.limit - ledger.active);
            ledger.is_lent = true;
            Pressure::Unknown
        } else {
            Pressure::Free
        };
        self.pressure.store(pressure as u8, Ordering::Release);
        if ledger.refusals.is_empty() {
            let served_below = ledger.served_below;
            self.granted_below.store(served_below, Ordering::Release);
        }
    }

    /// True if a slot is known to be free. One may be even if not.
    #[inline]
    pub(super) fn has_free_slot(&self) -> bool {
        self.pressure.load(Ordering::Acquire) == Pressure::Free as u8
            || self.loan.has_free()
            || self.lobby.has_free_slots()
    }

    /// Refuses a newcomer without the lock, if the pressure is known to be at least `at`.
    #[inline]
    pub(super) fn shed(&self, at: Pressure) -> Result<(), Rejected> {
        if self.pressure.load(Ordering::Acquire) < at as u8 {
            return Ok(());
        }
        self.shed.fetch_add(1, Ordering::Relaxed);
        Err(Rejected::Full)
    }

    #[inline]
    pub(super) fn is_granted(&self, ticket: Ticket) -> bool {
        ticket < self.granted_below.load(Ordering::Acquire)
    }

    /// What ends a wait that starts now.
    #[inline(always)]
    pub(super) fn wait_deadline(
        &self,
        context: Option<Bounds>,
        max_wait: Option<Duration>,
    ) -> Option<Bounds> {
        let Some(max_wait) = max_wait.or(self.max_wait) else {
            return context;
        };
        match clock::after(max_wait) {
            None => context,
            deadline => Some(context.unwrap_or(Bounds::NONE).shortened(deadline)),
        }
    }

    pub(super) fn stats(&self) -> Stats {
        self.stats_after(|_, _| ())
    }

    pub(super) fn stats_after(&self, change: impl FnOnce(&mut Ledger, &mut Effects)) -> Stats {
        let mut stats = self.edit(|ledger, effects| {
            change(ledger, effects);
            ledger.stats()
        });
        stats.totals.full += self.shed.load(Ordering::Relaxed);
        stats
    }
}
