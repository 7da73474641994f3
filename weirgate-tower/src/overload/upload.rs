//! A request's body before its handler has it, which is read while the request waits.
//!
//! 1. An HTTP/2 body is always read while it waits, or it would fill the window of its connection.
//! 2. An HTTP/1 body holds nobody up, so it is read only if it is small and there is room.
//! 3. While others wait, a small body that has not all arrived gives its slot to them, and queues
//!    again when it has. So a client that stalls costs no slot.

use std::future::poll_fn;
use std::mem;
use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use http::Version;
use http::header::EXPECT;
use http::request::Parts;
use http_body::Body;
use tokio::task::coop;
use tokio::time::{Instant, sleep, timeout};
use weirgate::{Admit, Rejected, Terms};

use super::budget::{Budget, Waiting};
use super::discard::discard;
use super::policy::Policy;
use super::{BoxError, RequestBody};

/// A body is small if this many of its size fit in the budget.
const SMALL_BODIES: usize = 16;
/// An HTTP/1 body is worth evicting others for if this many of its size fit.
const TINY_BODIES: usize = 128;
/// What a request costs outside the queue, where only the budget bounds their number.
const REQUEST_COST: usize = 16 * 1024;
/// How often a request that gave its slot away looks for one that nobody wants.
const FREE_SLOT_INTERVAL: Duration = Duration::from_millis(250);
/// A handler is not kept waiting for a client that has been silent for this long.
const PAUSE: Duration = Duration::from_millis(250);
/// Bodies this short cannot fill a window, even on all the streams of a connection.
const HARMLESS_BYTES: usize = 4096;

/// Dropped before it is admitted, it discards the rest.
pub(super) struct Upload<'a, B: Body<Error: Into<BoxError>> + Unpin + Send + 'static> {
    body: RequestBody<B>,
    budget: &'a Arc<Budget>,
    waiting: Option<Waiting>,
    is_multiplexed: bool,
    /// The server sends `100 Continue` at the first read, which is not before the request's turn.
    awaits_continue: bool,
}

impl<'a, B: Body<Error: Into<BoxError>> + Unpin + Send + 'static> Upload<'a, B> {
    pub(super) fn new(head: &Parts, body: RequestBody<B>, budget: &'a Arc<Budget>) -> Self {
        let is_multiplexed = head.version >= Version::HTTP_2;
        Self {
            awaits_continue: !is_multiplexed
                && body.rest.is_some()
                && head.headers.contains_key(EXPECT),
            body,
            budget,
            waiting: None,
            is_multiplexed,
        }
    }

    /// Waits for a permit, and gives the body with all that was read meanwhile.
    pub(super) async fn admit<A>(
        mut self,
        policy: &Policy<A>,
        mut terms: Terms,
    ) -> Result<(A::Permit, RequestBody<B>), A::Error>
    where
        A: Admit<Error: From<Rejected>>,
    {
        let (limiter, mut place) = (&policy.limiter, None);
        let permit = loop {
            let permit = self.read_in_queue(limiter, terms).await?;
            if !self.may_wait_without_slot() || limiter.stats().queued == 0 {
                break permit;
            }
            terms = terms.returning(place.insert(A::set_aside(permit)));
            Box::pin(self.read_without_slot(policy)).await?;
        };
        drop(place);
        let mut read = Ok(());
        if self.is_multiplexed && self.body.missing() > Some(HARMLESS_BYTES) {
            read = Box::pin(self.read_while_it_flows()).await;
        }
        match read.and_then(|()| self.keep()) {
            Ok(()) => Ok((permit, mem::take(&mut self.body))),
            Err(evicted) => {
                drop(A::set_aside(permit));
                Err(evicted.into())
            }
        }
    }

    /// Whether the client has promised more, and this many times that fits in the budget.
    fn lacks_less_than_one_in(&self, bodies: usize) -> bool {
        let share = self.budget.limit / bodies;
        self.body.missing().is_some_and(|missing| missing <= share)
    }

    /// Whether the rest is small and there is room. Half is left for bodies that have to be read.
    fn is_cheap_to_read(&self) -> bool {
        self.lacks_less_than_one_in(SMALL_BODIES) && self.budget.used() <= self.budget.limit / 2
    }

    fn may_wait_without_slot(&self) -> bool {
        let bodies = if self.is_multiplexed {
            SMALL_BODIES
        } else {
            TINY_BODIES
        };
        self.lacks_less_than_one_in(bodies) || self.is_cheap_to_read()
    }

    fn keep(&mut self) -> Result<(), Rejected> {
        if let Some(waiting) = self.waiting.take() {
            self.body.kept = Some(Box::new(waiting.take().ok_or(Rejected::Full)?));
        }
        Ok(())
    }

    async fn read_in_queue<A>(&mut self, limiter: &A, terms: Terms) -> Result<A::Permit, A::Error>
    where
        A: Admit<Error: From<Rejected>>,
    {
        let mut acquire = pin!(limiter.admit(terms));
        poll_fn(|cx| match acquire.as_mut().poll(cx) {
            Poll::Pending => self
                .poll_read(cx, Self::is_read_in_queue)
                .map(|it| Err(it.into())),
            decided => decided,
        })
        .await
    }

    fn is_read_in_queue(&self) -> bool {
        self.is_multiplexed || (!self.awaits_continue && self.is_cheap_to_read())
    }

    /// A handler may wait for something else before it reads, while its body fills the window.
    async fn read_while_it_flows(&mut self) -> Result<(), Rejected> {
        while self.is_cheap_to_read() {
            let before = self.body.missing();
            let step = poll_fn(|cx| match self.poll_read(cx, Self::is_cheap_to_read) {
                Poll::Pending if self.body.missing() != before => Poll::Ready(Ok(())),
                polled => polled.map(Err),
            });
            let Ok(read) = timeout(PAUSE, step).await else {
                break;
            };
            read?;
        }
        Ok(())
    }

    /// Reads until the promised bytes are there.
    async fn read_without_slot(&mut self, policy: &Policy<impl Admit>) -> Result<(), Rejected> {
        self.awaits_continue = false;
        let (budget, size) = (self.budget, self.body.missing().unwrap_or(0));
        let waiting = self
            .waiting
            .get_or_insert_with(|| Waiting::new(budget, size));
        waiting.charge(REQUEST_COST);
        let mut slot_is_free = pin!(async {
            let start = Instant::now();
            loop {
                sleep(FREE_SLOT_INTERVAL).await;
                // Not in any lull, or stalled clients would take all slots for `client_timeout`.
                let stats = policy.limiter.stats();
                let may_return = stats.closed || start.elapsed() >= policy.client_timeout;
                if may_return && stats.remaining_active > 0 && stats.queued == 0 {
                    break;
                }
            }
        });
        poll_fn(|cx| match self.poll_read(cx, Self::may_wait_without_slot) {
            Poll::Ready(evicted) => Poll::Ready(Err(evicted)),
            Poll::Pending if !self.may_wait_without_slot() => Poll::Ready(Ok(())),
            Poll::Pending => slot_is_free.as_mut().poll(cx).map(Ok),
        })
        .await
    }

    /// Reads into the budget for as long as `reads` says so. Ready if the request is to be refused.
    fn poll_read(&mut self, cx: &mut Context<'_>, reads: fn(&Self) -> bool) -> Poll<Rejected> {
        loop {
            if let Some(waiting) = &self.waiting
                && waiting.poll_evicted(cx.waker()).is_ready()
            {
                return Poll::Ready(Rejected::Full);
            }
            if self.body.rest.is_none() || !reads(self) {
                return Poll::Pending;
            }
            let step = ready!(coop::poll_proceed(cx));
            let frame = ready!(self.body.poll_rest(cx));
            step.made_progress();
            let data = match frame {
                Some(Ok(frame)) if frame.is_data() => frame.into_data().unwrap_or_default(),
                // The client has left, and over HTTP/1 the server does not drop its request for that.
                Some(Err(_)) if !self.is_multiplexed => return Poll::Ready(Rejected::Cancelled),
                last => {
                    self.body.last = last.map(Box::new);
                    Default::default()
                }
            };
            let size = data.len().saturating_add(self.body.missing().unwrap_or(0));
            let new = || Waiting::new(self.budget, size);
            let is_last = self.body.rest.is_none();
            self.waiting.get_or_insert_with(new).push(&data, is_last);
        }
    }
}

impl<B: Body<Error: Into<BoxError>> + Unpin + Send + 'static> Drop for Upload<'_, B> {
    fn drop(&mut self) {
        if self.body.rest.is_some() && !self.awaits_continue {
            discard(mem::take(&mut self.body), self.is_multiplexed);
        }
    }
}
