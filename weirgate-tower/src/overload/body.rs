//! A response body that holds its request's permit.

use std::fmt;
use std::mem;
use std::pin::Pin;
use std::task::{Context, Poll, Waker};

use bytes::Buf;
use http::header::CONTENT_LENGTH;
use http::{Response, StatusCode};
use http_body::{Body, Frame, SizeHint};
use weirgate::{Admit, Limiter};

use super::error::BoxError;
use super::watched::Watched;
use super::{PermitRevoked, grpc};
use crate::held::Held;

/// The body of a response from an [`Overload`](crate::Overload).
///
/// It holds the permit until it ends or is dropped. If the permit is revoked, the inner body is
/// dropped at once, even while nobody reads, and this one ends with [`PermitRevoked`], or with
/// `UNAVAILABLE` in the trailers for a gRPC caller. A body that knows its exact size is watched only
/// from its first poll on.
pub struct OverloadBody<B, A: Admit = Limiter> {
    state: State<B, A>,
    is_grpc: bool,
}

enum State<B, A: Admit> {
    /// A body of a known size mostly ends at its first poll, and then needs no watcher.
    Unpolled(Sending<B, A>),
    Streaming {
        watched: Watched<Sending<B, A>>,
        size_hint: SizeHint,
    },
    Over,
}

struct Sending<B, A: Admit> {
    /// Before the permit, so that it is dropped first.
    body: B,
    held: Held<A>,
    /// Bytes left of a known length. A server may drop the body after them without asking for its end.
    unsent: Option<u64>,
}

type Polled<B> = Poll<Option<Result<Frame<<B as Body>::Data>, BoxError>>>;

impl<B, A: Admit> OverloadBody<B, A> {
    pub(super) fn empty() -> Self {
        Self {
            state: State::Over,
            is_grpc: false,
        }
    }

    pub(super) fn wrap(
        response: Response<B>,
        mut held: Held<A>,
        is_head: bool,
        is_grpc: bool,
    ) -> Response<Self>
    where
        B: Body + Send + 'static,
    {
        let (status, headers, body) = (response.status(), response.headers(), response.body());
        if status.is_server_error() || is_grpc && grpc::is_server_error(headers) {
            held.mark_failed();
        }
        let declared = || headers.get(CONTENT_LENGTH)?.to_str().ok()?.parse().ok();
        let exact = body.size_hint().exact();
        let unsent = exact.or_else(declared);
        let is_never_sent = is_head
            || status.is_informational()
            || matches!(status, StatusCode::NO_CONTENT | StatusCode::NOT_MODIFIED);
        if is_never_sent || unsent == Some(0) || body.is_end_stream() {
            held.mark_completed();
        }
        let is_stream = exact.is_none() && !is_never_sent && !body.is_end_stream();
        response.map(|body| {
            let sending = Sending { body, held, unsent };
            let state = match is_stream {
                true => sending.park(None, Waker::noop()),
                false => State::Unpolled(sending),
            };
            Self { state, is_grpc }
        })
    }
}

impl<B: Body + Send + 'static, A: Admit> Sending<B, A> {
    /// Leaves the body where a revocation can drop it.
    fn park(self, watched: Option<Watched<Self>>, waker: &Waker) -> State<B, A> {
        let watched = watched.unwrap_or_else(|| Watched::new(self.held.revoked()));
        let size_hint = self.body.size_hint();
        watched.park(self, waker);
        State::Streaming { watched, size_hint }
    }
}

impl<B: Body<Error: Into<BoxError>> + Unpin, A: Admit> Sending<B, A> {
    /// The next frame, and whether the body is over with it.
    fn poll(&mut self, cx: &mut Context<'_>) -> (Polled<B>, bool) {
        let polled = Pin::new(&mut self.body).poll_frame(cx);
        let is_over = match &polled {
            Poll::Pending => false,
            Poll::Ready(None) => true,
            Poll::Ready(Some(Ok(frame))) => {
                self.count(frame);
                frame.is_trailers() || self.body.is_end_stream()
            }
            Poll::Ready(Some(Err(_))) => {
                self.held.mark_failed();
                true
            }
        };
        if is_over || self.unsent == Some(0) {
            self.held.mark_completed();
        }
        (polled.map_err(Into::into), is_over)
    }

    fn count(&mut self, frame: &Frame<B::Data>) {
        if let (Some(data), Some(unsent)) = (frame.data_ref(), &mut self.unsent) {
            *unsent = unsent.saturating_sub(data.remaining() as u64);
        }
        if frame.trailers_ref().is_some_and(grpc::is_server_error) {
            self.held.mark_failed();
        }
    }
}

impl<B, A> Body for OverloadBody<B, A>
where
    B: Body<Error: Into<BoxError>> + Unpin + Send + 'static,
    A: Admit,
{
    type Data = B::Data;
    type Error = BoxError;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Polled<B> {
        let (sending, watched) = match mem::replace(&mut self.state, State::Over) {
            State::Unpolled(sending) => (Some(sending), None),
            State::Streaming { watched, .. } => (watched.take(), Some(watched)),
            State::Over => return Poll::Ready(None),
        };
        let Some(mut sending) = sending else {
            let unavailable = || grpc::status_fields(StatusCode::SERVICE_UNAVAILABLE);
            return Poll::Ready(Some(match self.is_grpc {
                true => Ok(Frame::trailers(unavailable())),
                false => Err(PermitRevoked.into()),
            }));
        };
        let (polled, is_over) = sending.poll(cx);
        if !is_over {
            self.state = sending.park(watched, cx.waker());
        }
        polled
    }

    fn is_end_stream(&self) -> bool {
        match &self.state {
            State::Unpolled(sending) => sending.body.is_end_stream(),
            State::Streaming { .. } => false,
            State::Over => true,
        }
    }

    fn size_hint(&self) -> SizeHint {
        match &self.state {
            State::Unpolled(sending) => sending.body.size_hint(),
            State::Streaming { size_hint, .. } => *size_hint,
            State::Over => SizeHint::with_exact(0),
        }
    }
}

// The permit is never pinned.
impl<B: Unpin, A: Admit> Unpin for OverloadBody<B, A> {}

/// An empty body that holds no permit, for outer layers that answer by themselves.
impl<B, A: Admit> Default for OverloadBody<B, A> {
    fn default() -> Self {
        Self::empty()
    }
}

impl<B, A: Admit> fmt::Debug for OverloadBody<B, A> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("OverloadBody").finish_non_exhaustive()
    }
}
