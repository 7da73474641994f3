//! A caller's wait for one of the fleet's slots, and the slot.

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use pin_project_lite::pin_project;
use tokio_util::sync::WaitForCancellationFutureOwned;
use weirgate::{Permit, Tentative, Terms};

use crate::FleetError;
use crate::fleet::Handle;
use crate::lease::Lease;
use crate::rate::Turn;
use crate::shared::lock;

/// Tells the member, when it is dropped, that a caller has gone.
struct WakeOnDrop(Arc<Handle>);

impl Drop for WakeOnDrop {
    fn drop(&mut self) {
        self.0.shared.wake_if(&self.0.shared.minds_releases);
    }
}

pin_project! {
    /// The future of [`FleetLimiter::acquire`](crate::FleetLimiter::acquire).
    #[must_use = "futures do nothing unless awaited"]
    pub struct Acquire {
        #[pin]
        local: Tentative,
        // Only in a fleet that has rates.
        turn: Option<Turn>,
        // The lease of the first poll. A slot that was granted under it is no good under another.
        lease: Option<Arc<Lease>>,
        wake_on_drop: Option<WakeOnDrop>,
    }
}

impl Acquire {
    #[track_caller]
    pub(crate) fn new(handle: &Arc<Handle>, terms: Terms) -> Self {
        let shared = &handle.shared;
        let turn = handle.rates.clone().map(|rates| Turn::new(rates, &terms));
        let queue = turn.as_ref().map_or(usize::MAX, |_| shared.queue);
        Self {
            local: shared.local.tentative(terms, queue),
            turn,
            lease: None,
            wake_on_drop: Some(WakeOnDrop(handle.clone())),
        }
    }
}

impl Future for Acquire {
    type Output = Result<FleetPermit, FleetError>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let mut this = self.project();
        let wake_on_drop = this.wake_on_drop.as_ref();
        let WakeOnDrop(handle) = wake_on_drop.expect("`Acquire` polled after it ended");
        let shared = &handle.shared;
        let lease = this
            .lease
            .get_or_insert_with(|| lock(&shared.lease).clone());
        let on_put_back = || shared.wake_if(&shared.minds_releases);
        let poll = match this.turn {
            Some(turn) => turn.poll(this.local.as_mut(), cx, on_put_back),
            None => this.local.as_mut().poll_slots(cx),
        };
        Poll::Ready(match poll.map_ok(|()| this.local.confirm()) {
            Poll::Pending => {
                // Not only at the first poll, which does not queue if its deadline has passed.
                shared.wake_if(&shared.minds_arrivals);
                return Poll::Pending;
            }
            Poll::Ready(Ok(local)) if lease.has_ended() => {
                local.abort();
                Err(FleetError::Unavailable)
            }
            Poll::Ready(Ok(local)) => Ok(FleetPermit {
                local,
                lease: this.lease.take().expect("set above"),
                _wake_on_drop: this.wake_on_drop.take().expect("checked above"),
            }),
            Poll::Ready(Err(reason)) => Err(reason.into()),
        })
    }
}

impl fmt::Debug for Acquire {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Acquire").finish_non_exhaustive()
    }
}

/// One of the fleet's slots, held until it is dropped.
///
/// Its lease renews itself. Nothing stops your work if that fails, so watch
/// [`revoked`](Self::revoked), or use [`FleetLimiter::run`](crate::FleetLimiter::run).
#[must_use = "the slot is given back as soon as the permit is dropped"]
pub struct FleetPermit {
    pub(crate) local: Permit,
    pub(crate) lease: Arc<Lease>,
    /// Declared last, so that the member is told after the slot is free.
    _wake_on_drop: WakeOnDrop,
}

impl FleetPermit {
    /// Gives the slot back, and counts its work as a failure.
    pub fn fail(self) {
        self.local.fail();
    }

    /// Gives the slot back, and counts its work as stopped before its end.
    pub fn abort(self) {
        self.local.abort();
    }

    /// Whether the lease is lost, so that the slot may soon be another member's.
    pub fn is_lease_lost(&self) -> bool {
        self.lease.has_ended()
    }

    /// Resolves when the lease is lost, or when the grace of a shutdown has ended.
    pub fn revoked(&self) -> Revoked {
        Revoked {
            lease: self.lease.clone(),
            lost: self.lease.lost.clone().cancelled_owned(),
            shutdown: self.local.revoked(),
        }
    }
}

impl fmt::Debug for FleetPermit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("FleetPermit").finish_non_exhaustive()
    }
}

pin_project! {
    /// The future of [`FleetPermit::revoked`].
    #[derive(Debug)]
    #[must_use = "futures do nothing unless awaited"]
    pub struct Revoked {
        lease: Arc<Lease>,
        #[pin]
        lost: WaitForCancellationFutureOwned,
        #[pin]
        shutdown: weirgate::Revoked,
    }
}

impl Future for Revoked {
    type Output = ();

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        let this = self.project();
        if this.lease.has_ended() || this.lost.poll(cx).is_ready() {
            return Poll::Ready(());
        }
        this.shutdown.poll(cx)
    }
}
