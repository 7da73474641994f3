//! A response body that holds its request's permit.

use std::error::Error;
use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll};

use http::{Response, StatusCode};
use http_body::{Body, Frame, SizeHint};
use weirgate::{Admit, Limiter};

use super::sending::{Asked, Sending};
use super::watched::Watched;
use super::{PermitRevoked, grpc};
use crate::held::Held;

type BoxError = Box<dyn Error + Send + Sync>;

/// The body of a response from an [`Overload`](crate::Overload).
///
/// It holds the permit until it ends or is dropped. If the permit is revoked, the inner body is
/// dropped at once, even while nobody reads, and this one ends with [`PermitRevoked`], or with
/// `UNAVAILABLE` in the trailers for a gRPC caller.
pub struct OverloadBody<B, A: Admit = Limiter> {
    /// `None` once the body has ended.
    watched: Option<Watched<Sending<B, A>, A::Revoked>>,
    size_hint: SizeHint,
    is_grpc: bool,
}

impl<B: Body + Send + 'static, A: Admit> OverloadBody<B, A> {
    pub(super) fn wrap(response: Response<B>, held: Held<A>, asked: Asked) -> Response<Self> {
        let (head, body) = response.into_parts();
        let sending = Sending::new(&head, body, held, asked);
        let size_hint = sending.body.size_hint();
        let watched = if sending.body.is_end_stream() {
            None
        } else {
            let revoked = sending.held.revoked();
            Some(Watched::new(sending, revoked, size_hint.exact().is_some()))
        };
        let body = Self {
            watched,
            size_hint,
            is_grpc: asked.is_grpc,
        };
        Response::from_parts(head, body)
    }

    fn last_frame_when_revoked(&self) -> Result<Frame<B::Data>, BoxError> {
        if self.is_grpc {
            let unavailable = grpc::status_fields(StatusCode::SERVICE_UNAVAILABLE);
            Ok(Frame::trailers(unavailable))
        } else {
            Err(PermitRevoked.into())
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

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<B::Data>, BoxError>>> {
        self.size_hint = SizeHint::with_exact(0);
        let Some(watched) = self.watched.take() else {
            return Poll::Ready(None);
        };
        let Some(mut sending) = watched.take() else {
            return Poll::Ready(Some(self.last_frame_when_revoked()));
        };
        let (polled, is_over) = sending.poll(cx);
        if !is_over {
            self.size_hint = sending.body.size_hint();
            watched.park(sending, cx.waker());
            self.watched = Some(watched);
        }
        polled.map_err(Into::into)
    }

    fn is_end_stream(&self) -> bool {
        self.watched.is_none()
    }

    fn size_hint(&self) -> SizeHint {
        self.size_hint
    }
}

/// An empty body that holds no permit, for outer layers that answer by themselves.
impl<B, A: Admit> Default for OverloadBody<B, A> {
    fn default() -> Self {
        Self {
            watched: None,
            size_hint: SizeHint::with_exact(0),
            is_grpc: false,
        }
    }
}

impl<B, A: Admit> fmt::Debug for OverloadBody<B, A> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("OverloadBody").finish_non_exhaustive()
    }
}
