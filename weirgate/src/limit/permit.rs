//! A slot that its holder gives back.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::task::{Context, Poll, ready};

use pin_project_lite::pin_project;
use tokio::sync::futures::OwnedNotified;

use super::claim::Claim;
use super::place::Place;
use super::shared::Shared;
use super::wait::Wait;
use crate::error::Rejected;
use crate::owner::Ending;
use crate::watch::probe;

/// One of a limiter's slots, held until it is dropped.
#[must_use = "the slot is given back as soon as the permit is dropped"]
pub struct Permit {
    claim: Claim<Arc<Shared>>,
}

impl Permit {
    #[inline]
    pub(super) fn new(mut claim: Claim<Arc<Shared>>) -> Self {
        claim.ending = Some(Ending::Completed);
        claim.record_holder();
        Self { claim }
    }

    /// Gives the slot back, and counts its work as a failure.
    pub fn fail(mut self) {
        self.claim.ending = Some(Ending::Failed);
    }

    /// Gives the slot back, and counts its work as stopped before its end.
    pub fn abort(mut self) {
        self.claim.ending = Some(Ending::Aborted);
    }

    /// Corrects the work's [`cost`](crate::Request::cost), once the true one is known.
    ///
    /// What was too much is given back at once. What was too little is spent now, and if need be is
    /// paid off before other work starts.
    pub fn set_cost(&mut self, cost: u64) {
        self.claim.set_cost(cost);
    }

    /// Says what holds this permit, such as a request, for stall warnings and the [`dump`](crate::dump()).
    pub fn set_label(&mut self, label: impl Into<String>) {
        if let Some(record) = &self.claim.record {
            record.set_label(label.into());
        }
    }

    /// Calls `poll`, which polls all the work that this permit is held for.
    ///
    /// This is for middleware. It lets a [deadlock](crate::Limiter#nesting) through that work be
    /// found, as under [`run`](crate::Limiter::run). Other permits may be anywhere, so they are never
    /// taken to be part of one.
    #[inline]
    pub fn poll_work<T>(
        &mut self,
        cx: &mut Context<'_>,
        poll: impl FnOnce(&mut Context<'_>) -> Poll<T>,
    ) -> Poll<T> {
        self.claim.poll_work(cx, poll)
    }

    pub(super) fn set_aside(mut self) -> Place {
        self.claim.ending = None;
        Place::new(self.claim.shared.clone())
    }

    /// Resolves when the grace of a [`shutdown`](crate::Limiter::shutdown) has ended.
    ///
    /// Stop the work and drop the permit then: the shutdown waits a moment for that.
    ///
    /// ```
    /// # async fn serve_stream() {}
    /// # async fn call(limiter: weirgate::Limiter) -> Result<(), weirgate::Rejected> {
    /// let permit = limiter.acquire().await?;
    /// tokio::select! {
    ///     () = serve_stream() => {}
    ///     () = permit.revoked() => {}
    /// }
    /// # Ok(()) }
    /// ```
    pub fn revoked(&self) -> Revoked {
        let shared = &self.claim.shared;
        if !self.claim.is_revocable.swap(true, Ordering::Relaxed) {
            shared.revocation.add_listener();
        }
        let revoked = shared.revocation.listen();
        Revoked { revoked }
    }
}

impl Drop for Permit {
    #[inline]
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.claim.ending = Some(Ending::Panicked);
        }
    }
}

opaque_debug!(Permit);

pin_project! {
    /// The future of [`Permit::revoked`].
    #[derive(Debug)]
    #[must_use = "futures do nothing unless awaited"]
    pub struct Revoked {
        #[pin]
        revoked: Option<OwnedNotified>,
    }
}

impl Future for Revoked {
    type Output = ();

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        match self.project().revoked.as_pin_mut() {
            // A shutdown is no way out of a deadlock.
            Some(revoked) => probe::with_real_waker(cx, |cx| revoked.poll(cx)),
            None => Poll::Ready(()),
        }
    }
}

pin_project! {
    /// The future of [`Limiter::acquire`](crate::Limiter::acquire).
    #[must_use = "futures do nothing unless awaited"]
    pub struct Acquire {
        claim: Option<Claim<Arc<Shared>>>,
        #[pin]
        wait: Wait,
    }
}

impl Acquire {
    #[inline]
    pub(super) fn new(claim: Claim<Arc<Shared>>) -> Self {
        Self {
            claim: Some(claim),
            wait: Wait::default(),
        }
    }
}

impl Future for Acquire {
    type Output = Result<Permit, Rejected>;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let this = self.project();
        let claim = this
            .claim
            .as_mut()
            .expect("`Acquire` polled after it ended");
        ready!(this.wait.poll(claim, cx))?;
        Poll::Ready(Ok(Permit::new(this.claim.take().expect("polled above"))))
    }
}

opaque_debug!(Acquire);
