//! What a member's callers share with the task that talks to the server.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;
use weirgate::Limiter;

use crate::lease::Lease;

/// The fleet, as this member last heard of it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct FleetStatus {
    /// The limit of the whole fleet.
    pub limit: usize,
    /// The slots that this member holds.
    pub held: usize,
    /// The slots that all members hold.
    pub held_by_all: usize,
    /// The members whose leases are live.
    pub members: usize,
    /// Whether the last exchange with the server succeeded.
    pub is_connected: bool,
    /// The exchanges with the server so far.
    pub round_trips: u64,
}

#[derive(Debug)]
pub(crate) struct Shared {
    /// Its limit is the slots that this member may use now.
    pub(crate) local: Limiter,
    pub(crate) queue: usize,
    pub(crate) lease: Mutex<Arc<Lease>>,
    pub(crate) status: Mutex<FleetStatus>,

    /// Has the member look at all of this again.
    pub(crate) wake: Notify,
    /// Whether a caller that has to wait, or one that ends, is news to the member.
    pub(crate) minds_arrivals: AtomicBool,
    pub(crate) minds_releases: AtomicBool,
    /// The server has an offer or a new limit.
    pub(crate) has_news: AtomicBool,
    /// The least share that was published since the member last looked.
    pub(crate) heard_share: AtomicUsize,
    /// Fires when the member has left the fleet.
    pub(crate) left: CancellationToken,
}

impl Shared {
    pub(crate) const NOT_HEARD: usize = usize::MAX;

    pub(crate) fn new(local: Limiter, queue: usize) -> Self {
        Self {
            local,
            queue,
            lease: Mutex::new(Arc::new(Lease::new())),
            status: Mutex::default(),
            wake: Notify::new(),
            minds_arrivals: AtomicBool::new(true),
            minds_releases: AtomicBool::new(false),
            has_news: AtomicBool::new(false),
            heard_share: AtomicUsize::new(Self::NOT_HEARD),
            left: CancellationToken::new(),
        }
    }

    pub(crate) fn wake_if(&self, minds: &AtomicBool) {
        if minds.load(SeqCst) {
            self.wake.notify_one();
        }
    }
}

/// No user code runs under these locks, so poison means nothing.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
