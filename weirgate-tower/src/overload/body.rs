//! A response body that holds its request's permit.

use std::fmt;
use std::mem;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use bytes::Bytes;
use http::response::Parts;
use http_body::{Body, Frame, SizeHint};
use weirgate::context::Snapshot;
use weirgate::{Admit, Limiter};

use super::cut::BodyCut;
use super::error::Cut;
use super::framing::Framing;
use super::progress::Progress;
use super::sending::{Asked, Sending};
use super::watched::Watched;
use super::{BoxError, FrameResult, into_bytes};
use crate::grpc::{self, Flavor};
use crate::held::Held;

/// The body of a response from an [`Overload`](crate::Overload).
///
/// It is polled in its request's span and context, and holds the permit until it ends or is
/// dropped. If the permit is revoked or the client stalls, the inner body is dropped at once, even
/// while nobody reads. This one then ends with [`PermitRevoked`](crate::PermitRevoked) or
/// [`ClientStalled`](crate::ClientStalled), or for a gRPC caller with a status in the trailers.
pub struct OverloadBody<B, A: Admit = Limiter>(Kind<B, A>);

enum Kind<B, A: Admit> {
    /// The layer's own answer. Empty once any body has ended.
    Own(Bytes),
    Exempt(B, Snapshot),
    Limited(Limited<B, A>),
}

struct Limited<B, A: Admit> {
    watched: Watched<Sending<B, A>, BodyCut<A>>,
    context: Snapshot,
    progress: Arc<Progress>,
    size_hint: SizeHint,
    is_grpc: bool,
    /// For gRPC-Web, whose trailers are in the body.
    web: Option<Box<Framing>>,
}

impl<B, A: Admit> OverloadBody<B, A> {
    pub(super) fn own(bytes: Bytes) -> Self {
        Self(Kind::Own(bytes))
    }

    pub(super) fn exempt(body: B) -> Self {
        Self(Kind::Exempt(body, Snapshot::current()))
    }

    pub(super) fn limited(
        head: &Parts,
        sending: Sending<B, A>,
        asked: Asked,
        cut: impl FnOnce(&Held<A>, Arc<Progress>) -> BodyCut<A>,
    ) -> Self
    where
        B: Body + Send + 'static,
    {
        if sending.is_end_stream() {
            return Self::default();
        }
        let flavor = asked.is_grpc.then(|| grpc::flavor(&head.headers)).flatten();
        let (size_hint, progress) = (sending.size_hint(), Arc::<Progress>::default());
        let cut = cut(&sending.held, progress.clone());
        Self(Kind::Limited(Limited {
            watched: Watched::new(sending, cut, size_hint.exact().is_some()),
            context: Snapshot::current(),
            progress,
            size_hint,
            is_grpc: flavor.is_some(),
            web: flavor.filter(|it| *it != Flavor::Native).map(Framing::new),
        }))
    }
}

impl<B: Body<Error: Into<BoxError>> + Unpin + Send + 'static, A: Admit> Limited<B, A> {
    /// The next frame, and whether the body is over with it.
    fn poll(&mut self, cx: &mut Context<'_>) -> (Poll<Option<FrameResult>>, bool) {
        let mut sending = match self.watched.take() {
            Ok(sending) => sending,
            Err(cut) => return (Poll::Ready(Some(self.last_frame(cut))), true),
        };
        // A server asks for more only when the client has made room for it.
        self.progress.stop_waiting();
        let web = self.web.as_deref_mut();
        let (polled, is_over) = self.context.enter(|| sending.poll(cx, web));
        if !is_over {
            if let Poll::Ready(Some(Ok(frame))) = &polled {
                self.progress.add(frame.data_ref().map_or(0, Bytes::len));
                self.progress.start_waiting();
            }
            self.size_hint = sending.size_hint();
            self.watched.park(sending, cx.waker());
        }
        (polled, is_over)
    }

    fn last_frame(&self, cut: Cut) -> FrameResult {
        let fields = self.is_grpc.then(|| grpc::status_fields(cut.status()));
        let frame = fields.and_then(|fields| match &self.web {
            Some(web) => web.encode_trailers(&fields).map(Frame::data),
            None => Some(Frame::trailers(fields)),
        });
        frame.ok_or_else(|| cut.error())
    }
}

impl<B, A> Body for OverloadBody<B, A>
where
    B: Body<Error: Into<BoxError>> + Unpin + Send + 'static,
    A: Admit,
{
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<FrameResult>> {
        match &mut self.0 {
            Kind::Own(bytes) if bytes.is_empty() => Poll::Ready(None),
            Kind::Own(bytes) => Poll::Ready(Some(Ok(Frame::data(mem::take(bytes))))),
            Kind::Exempt(body, context) => {
                into_bytes(context.enter(|| Pin::new(body).poll_frame(cx)))
            }
            Kind::Limited(limited) => {
                let (polled, is_over) = limited.poll(cx);
                if is_over {
                    *self = Self::default();
                }
                polled
            }
        }
    }

    fn is_end_stream(&self) -> bool {
        match &self.0 {
            Kind::Own(bytes) => bytes.is_empty(),
            Kind::Exempt(body, _) => body.is_end_stream(),
            Kind::Limited(_) => false,
        }
    }

    fn size_hint(&self) -> SizeHint {
        match &self.0 {
            Kind::Own(bytes) => SizeHint::with_exact(bytes.len() as u64),
            Kind::Exempt(body, _) => body.size_hint(),
            Kind::Limited(limited) => limited.size_hint,
        }
    }
}

/// An empty body that holds no permit, for outer layers that answer by themselves.
impl<B, A: Admit> Default for OverloadBody<B, A> {
    fn default() -> Self {
        Self::own(Bytes::new())
    }
}

impl<B, A: Admit> fmt::Debug for OverloadBody<B, A> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("OverloadBody").finish_non_exhaustive()
    }
}
