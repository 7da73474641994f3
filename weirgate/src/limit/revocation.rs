//! Telling permits that a shutdown's grace has ended. Listening needs no lock.

use std::sync::{Arc, OnceLock};

use tokio::sync::Notify;
use tokio::sync::futures::OwnedNotified;

use crate::sync::{AtomicBool, AtomicUsize, Ordering};

#[derive(Default)]
pub(super) struct Revocation {
    has_fired: AtomicBool,
    /// Made when first needed, as most limiters have no listener.
    signal: OnceLock<Arc<Notify>>,
    /// Permits whose holders listen, and which a shutdown therefore waits a moment for.
    listeners: AtomicUsize,
}

impl Revocation {
    pub(super) fn fire(&self) {
        self.has_fired.store(true, Ordering::SeqCst);
        self.signal().notify_waiters();
    }

    /// `None` if it has fired.
    pub(super) fn listen(&self) -> Option<OwnedNotified> {
        // Made before the flag is read, so that a revocation shows in one or the other.
        let fired = self.signal().clone().notified_owned();
        (!self.has_fired.load(Ordering::SeqCst)).then_some(fired)
    }

    fn signal(&self) -> &Arc<Notify> {
        self.signal.get_or_init(Arc::default)
    }

    pub(super) fn add_listener(&self) {
        self.listeners.fetch_add(1, Ordering::AcqRel);
    }

    #[inline]
    pub(super) fn remove_listener(&self) {
        self.listeners.fetch_sub(1, Ordering::AcqRel);
    }

    pub(super) fn has_listeners(&self) -> bool {
        self.listeners.load(Ordering::Acquire) > 0
    }
}
