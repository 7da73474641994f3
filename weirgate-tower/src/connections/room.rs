//! Waiting for a free slot, and making one by closing a silent connection.
//!
//! A listener stays out of its limiter's queue. The queue may have no places, and a shutdown would
//! count a waiting listener as work, and give it a slot after the close.

use std::panic::Location;
use std::time::Duration;

use tokio::sync::Notify;
use tokio::time::timeout;
use weirgate::Limiter;

/// How soon a listener at its limit sees what no connection tells it: a new limit, or a close.
const RECHECK_INTERVAL: Duration = Duration::from_millis(100);

/// One for the process, since listeners that share a limiter know nothing of each other.
static SLOT_FREED: Notify = Notify::const_new();

/// Wakes the listeners that are at their limit when it is dropped.
pub(super) struct WakeListeners;

impl Drop for WakeListeners {
    fn drop(&mut self) {
        SLOT_FREED.notify_waiters();
    }
}

/// What a listener shares with its connections.
#[derive(Debug)]
pub(super) struct Room {
    pub(super) limiter: Limiter,
    /// Where the user made the listener.
    pub(super) site: &'static Location<'static>,
    pub(super) idle_timeout: Duration,
    /// Idle connections wait here, the longest idle first, to be asked for their slot.
    pub(super) slot_wanted: Notify,
}

impl Room {
    /// A closed limiter is not full, as there is nothing to wait for.
    pub(super) fn is_full(&self) -> bool {
        let stats = self.limiter.stats();
        !stats.closed && (stats.remaining_active == 0 || stats.queued > 0)
    }

    pub(super) async fn wait_while_full(&self) {
        loop {
            // Made before the check, so that a release shows in one or the other.
            let freed = SLOT_FREED.notified();
            if !self.is_full() {
                return;
            }
            self.slot_wanted.notify_one();
            _ = timeout(RECHECK_INTERVAL, freed).await;
        }
    }
}
