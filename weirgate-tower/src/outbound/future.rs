//! One call of an [`Outbound`](crate::Outbound), up to the head of its response.

use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use http::{Request, Response};
use http_body::Body;
use pin_project_lite::pin_project;
use tower_service::Service;
use weirgate::Limiter;

use super::OutboundBody;
use super::host::Host;
use super::with_deadline::WithDeadline;
use crate::call::Call;
use crate::{BoxError, LimitError};

pin_project! {
    /// The future of an [`Outbound`](crate::Outbound).
    ///
    /// # Cancel safety
    ///
    /// It joins the queue when first polled. Dropping it frees its place or its slot at once.
    #[must_use = "futures do nothing unless awaited"]
    pub struct OutboundFuture<S: Service<Request<B>>, B> {
        #[pin]
        call: Call<Limiter, WithDeadline<S>, Request<B>>,
        host: Option<Host>,
    }
}

impl<S: Service<Request<B>>, B> OutboundFuture<S, B> {
    pub(super) fn new(call: Call<Limiter, WithDeadline<S>, Request<B>>, host: Host) -> Self {
        let host = Some(host);
        Self { call, host }
    }
}

impl<S, In, Out> Future for OutboundFuture<S, In>
where
    S: Service<Request<In>, Response = Response<Out>, Error: Into<BoxError>>,
    Out: Body,
{
    type Output = Result<Response<OutboundBody<Out>>, LimitError>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let this = self.project();
        let (response, mut held) = ready!(this.call.poll(cx)).map_err(LimitError::boxed)?;
        let host = this.host.take().expect("a call ends once");
        let (head, body) = response.into_parts();
        // The host has answered, also if the caller wants no more than the status.
        held.mark_completed();
        host.heed_head(&head, &mut held);
        let body = OutboundBody::new(body, held, host);
        Poll::Ready(Ok(Response::from_parts(head, body)))
    }
}

impl<S: Service<Request<B>>, B> fmt::Debug for OutboundFuture<S, B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("OutboundFuture").finish_non_exhaustive()
    }
}
