//! A request's body before its handler has it: read while the request waits, or thrown away.
//!
//! 1. An HTTP/2 body is always read while it waits, or it would fill the window of its connection.
//! 2. An HTTP/1 body holds nobody up, so it is read only if it is small and there is room.
//! 3. While others wait, a small body that has not all arrived gives its slot to them, and comes
//!    back first in line. So a client that stalls costs no slot, and one that moves loses no turn.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use http::Version;
use http::header::EXPECT;
use http::request::Parts;
use http_body::Body;
use tokio::runtime::Handle;
use tokio::task::coop;
use tokio::time::{Instant, sleep, timeout};
use weirgate::{Admit, Priority, Rejected, Terms};

use super::budget::{Budget, Waiting};
use super::{BoxError, RequestBody};

/// A body is small if this many of its size fit in the budget.
const SMALL_BODIES: usize = 16;
/// How often a request that gave its slot away looks for one that nobody wants.
const FREE_SLOT_INTERVAL: Duration = Duration::from_millis(100);

const DISCARD_BYTES: usize = 64 * 1024 * 1024;
const DISCARD_TIME: Duration = Duration::from_secs(10);
const DISCARD_SILENCE: Duration = Duration::from_secs(2);
/// Short, since a connection has few streams, and a reset does not cost the client its response.
const DISCARD_SILENCE_HTTP2: Duration = Duration::from_millis(250);

pub(super) struct Upload<'a, B> {
    pub(super) body: RequestBody<B>,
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

    /// Waits for a permit. After that, `body` has all that was read.
    pub(super) async fn admit<A>(
        &mut self,
        limiter: &A,
        mut terms: Terms,
    ) -> Result<A::Permit, A::Error>
    where
        A: Admit<Error: From<Rejected>>,
    {
        loop {
            let permit = self.read_during(limiter.admit(terms)).await??;
            if !self.lacks_little() || limiter.stats().queued == 0 {
                return match self.keep() {
                    Ok(()) => Ok(permit),
                    Err(evicted) => {
                        A::withdraw(permit);
                        Err(evicted.into())
                    }
                };
            }
            A::withdraw(permit);
            Box::pin(self.read_without_slot(limiter)).await?;
            terms = terms.priority(Priority::High);
        }
    }

    fn lacks_little(&self) -> bool {
        let small = self.budget.limit / SMALL_BODIES;
        self.body.missing().is_some_and(|missing| missing <= small)
    }

    fn keep(&mut self) -> Result<(), Rejected> {
        if let Some(waiting) = self.waiting.take() {
            self.body.kept = Some(waiting.take().ok_or(Rejected::Full)?);
        }
        Ok(())
    }

    async fn read_during<T>(&mut self, wait: impl Future<Output = T>) -> Result<T, Rejected> {
        let mut wait = pin!(wait);
        poll_fn(|cx| {
            if let Poll::Ready(output) = wait.as_mut().poll(cx) {
                return Poll::Ready(Ok(output));
            }
            self.poll_evicted(cx, Self::is_read_in_queue).map(Err)
        })
        .await
    }

    fn is_read_in_queue(&self) -> bool {
        // Half is left for HTTP/2, which has no choice.
        let has_room = || self.budget.used() <= self.budget.limit / 2;
        self.is_multiplexed || (!self.awaits_continue && self.lacks_little() && has_room())
    }

    /// Reads until the promised bytes are there, or a slot is free anyway.
    async fn read_without_slot(&mut self, limiter: &impl Admit) -> Result<(), Rejected> {
        self.awaits_continue = false;
        let mut slot_is_free = pin!(async {
            loop {
                sleep(FREE_SLOT_INTERVAL).await;
                let stats = limiter.stats();
                if stats.closed || (stats.remaining_active > 0 && stats.queued == 0) {
                    break;
                }
            }
        });
        poll_fn(|cx| match self.poll_evicted(cx, Self::lacks_little) {
            Poll::Ready(evicted) => Poll::Ready(Err(evicted)),
            Poll::Pending if !self.lacks_little() => Poll::Ready(Ok(())),
            Poll::Pending => slot_is_free.as_mut().poll(cx).map(Ok),
        })
        .await
    }

    /// Reads into the budget for as long as `reads` says so.
    fn poll_evicted(&mut self, cx: &mut Context<'_>, reads: fn(&Self) -> bool) -> Poll<Rejected> {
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

    /// Reads the rest in the background. A connection that is closed with bytes unread is reset, and
    /// a client that writes before it reads would never see its answer.
    pub(super) fn discard(self) {
        let mut body = self.body;
        if body.rest.is_none() || self.awaits_continue {
            return;
        }
        let Ok(runtime) = Handle::try_current() else {
            return;
        };
        let silence = match self.is_multiplexed {
            true => DISCARD_SILENCE_HTTP2,
            false => DISCARD_SILENCE,
        };
        (body.progress, body.framing) = (None, None);
        runtime.spawn(async move {
            let (start, mut bytes) = (Instant::now(), 0);
            while bytes < DISCARD_BYTES
                && start.elapsed() < DISCARD_TIME
                && let Ok(Some(Ok(frame))) =
                    timeout(silence, poll_fn(|cx| body.poll_rest(cx))).await
            {
                bytes += frame.data_ref().map_or(0, |data| data.len());
                coop::consume_budget().await;
            }
        });
    }
}
