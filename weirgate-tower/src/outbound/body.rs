//! A response body that holds its call's permit.

use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use http_body::{Body, Frame, SizeHint};
use pin_project_lite::pin_project;
use weirgate::{Limiter, Revoked};

use super::host::Host;
use crate::held::Held;
use crate::{BoxError, PermitRevoked};

pin_project! {
    /// The body of a response from an [`Outbound`](crate::Outbound).
    ///
    /// It holds the slot until it ends or is dropped. If the permit is revoked, reading it fails
    /// with [`PermitRevoked`]. Any other error is the inner body's, boxed.
    pub struct OutboundBody<B> {
        // `None` once revoked. Before the permit, so that it is dropped first.
        #[pin]
        body: Option<B>,
        receiving: Option<Receiving>,
    }
}

struct Receiving {
    held: Held<Limiter>,
    host: Host,
    /// Boxed, so that the body is `Unpin` if the inner one is.
    revoked: Option<Pin<Box<Revoked>>>,
}

impl Receiving {
    fn is_revoked(&mut self, cx: &mut Context<'_>) -> bool {
        let listen = || Box::pin(self.held.revoked());
        let revoked = self.revoked.get_or_insert_with(listen);
        revoked.as_mut().poll(cx).is_ready()
    }
}

impl<B: Body> OutboundBody<B> {
    pub(super) fn new(body: B, held: Held<Limiter>, host: Host) -> Self {
        let revoked = None;
        let receiving = Receiving {
            held,
            host,
            revoked,
        };
        Self {
            receiving: (!body.is_end_stream()).then_some(receiving),
            body: Some(body),
        }
    }
}

impl<B: Body<Error: Into<BoxError>>> Body for OutboundBody<B> {
    type Data = B::Data;
    type Error = BoxError;

    fn poll_frame(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<B::Data>, BoxError>>> {
        let mut this = self.project();
        if let Some(mut receiving) = this.receiving.take_if(|it| it.is_revoked(cx)) {
            this.body.set(None);
            receiving.held.mark_aborted();
            return Poll::Ready(Some(Err(PermitRevoked.into())));
        }
        let Some(mut body) = this.body.as_pin_mut() else {
            return Poll::Ready(None);
        };
        let frame = ready!(body.as_mut().poll_frame(cx));
        if let Some(Receiving { held, host, .. }) = this.receiving {
            let is_over = match &frame {
                Some(Ok(frame)) => {
                    if let Some(trailers) = frame.trailers_ref() {
                        host.heed_grpc_status(trailers, held);
                    }
                    frame.is_trailers() || body.is_end_stream()
                }
                Some(Err(_)) => {
                    held.mark_failed();
                    true
                }
                None => true,
            };
            if is_over {
                *this.receiving = None;
            }
        }
        Poll::Ready(frame).map_err(Into::into)
    }

    fn is_end_stream(&self) -> bool {
        self.body.as_ref().is_none_or(B::is_end_stream)
    }

    fn size_hint(&self) -> SizeHint {
        let body = self.body.as_ref();
        body.map_or_else(|| SizeHint::with_exact(0), B::size_hint)
    }
}

/// An empty body that holds no permit, for outer layers that answer by themselves.
impl<B> Default for OutboundBody<B> {
    fn default() -> Self {
        Self {
            body: None,
            receiving: None,
        }
    }
}

impl<B> fmt::Debug for OutboundBody<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("OutboundBody").finish_non_exhaustive()
    }
}
