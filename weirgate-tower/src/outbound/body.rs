//! A response body that holds its call's permit.

use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll};

use http_body::{Body, Frame, SizeHint};
use pin_project_lite::pin_project;
use weirgate::{Limiter, Revoked};

use super::host::Host;
use super::unread::WhileRead;
use crate::held::Held;
use crate::{BoxError, PermitRevoked};

pin_project! {
    /// The body of a response from an [`Outbound`](crate::Outbound).
    ///
    /// It holds the slot until it ends, is dropped or goes unread for a second. If the permit is revoked,
    /// reading it fails with [`PermitRevoked`]. Any other error is the inner body's, boxed.
    pub struct OutboundBody<B> {
        // `None` once revoked. Before the permit, so that it is dropped first.
        #[pin]
        body: Option<B>,
        receiving: Option<Receiving>,
    }
}

struct Receiving {
    permit: WhileRead,
    host: Host,
    /// Boxed, so that the body is `Unpin` if the inner one is.
    revoked: Option<Pin<Box<Revoked>>>,
}

impl Receiving {
    fn is_revoked(&mut self, held: &Held<Limiter>, cx: &mut Context<'_>) -> bool {
        let listen = || Box::pin(held.revoked());
        let revoked = self.revoked.get_or_insert_with(listen);
        revoked.as_mut().poll(cx).is_ready()
    }
}

impl<B: Body> OutboundBody<B> {
    pub(super) fn new(body: B, held: Held<Limiter>, host: Host) -> Self {
        let receiving = (!body.is_end_stream()).then(|| Receiving {
            permit: WhileRead::new(held),
            host,
            revoked: None,
        });
        Self {
            receiving,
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
        let Some(mut body) = this.body.as_mut().as_pin_mut() else {
            return Poll::Ready(None);
        };
        let held = this
            .receiving
            .as_mut()
            .and_then(|it| Some((it.permit.take()?, it)));
        let Some((mut held, receiving)) = held else {
            return body.poll_frame(cx).map_err(Into::into);
        };
        if receiving.is_revoked(&held, cx) {
            this.body.set(None);
            *this.receiving = None;
            held.mark_aborted();
            return Poll::Ready(Some(Err(PermitRevoked.into())));
        }
        let polled = body.as_mut().poll_frame(cx);
        let is_over = match &polled {
            Poll::Pending => false,
            Poll::Ready(Some(Ok(frame))) => {
                if let Some(trailers) = frame.trailers_ref() {
                    receiving.host.heed_grpc_status(trailers, &mut held);
                }
                frame.is_trailers() || body.is_end_stream()
            }
            Poll::Ready(Some(Err(_))) => {
                held.mark_failed();
                true
            }
            Poll::Ready(None) => true,
        };
        match is_over {
            true => *this.receiving = None,
            false => receiving.permit.put_back(held, polled.is_pending()),
        }
        polled.map_err(Into::into)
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
