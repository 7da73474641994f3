//! The service that an [`OutboundLayer`] makes.

use std::task::{Context, Poll};

use http::request::Parts;
use http::{Request, Response};
use http_body::Body;
use tower_service::Service;
use weirgate::Admit;

use super::host::Host;
use super::with_deadline::WithDeadline;
use super::{OutboundBody, OutboundFuture, OutboundLayer, host_key};
use crate::call::Call;
use crate::{BoxError, LimitError, grpc};

/// A client behind an [`OutboundLayer`].
///
/// It is always ready: a call waits for its permit, and then readies a clone of the inner service.
#[derive(Debug, Clone)]
pub struct Outbound<S> {
    pub(super) inner: S,
    pub(super) layer: OutboundLayer,
}

impl<S, In, Out> Service<Request<In>> for Outbound<S>
where
    S: Service<Request<In>, Response = Response<Out>, Error: Into<BoxError>> + Clone,
    Out: Body,
{
    type Response = Response<OutboundBody<Out>>;
    type Error = LimitError;
    type Future = OutboundFuture<S, In>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), LimitError>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<In>) -> Self::Future {
        let (layer, (head, body)) = (&self.layer, request.into_parts());
        let host = Host {
            limiter: layer.limiter.clone(),
            key: (layer.key)(&head),
            max_pause: layer.max_pause,
        };
        let mut terms = layer.terms.key(&host.key);
        if let Some(cost) = &layer.cost {
            terms = terms.cost(cost(&head));
        }
        let call = Call::new(
            layer.limiter.admit(terms),
            Some(label(&head)),
            WithDeadline(self.inner.clone()),
            Request::from_parts(head, body),
        );
        OutboundFuture::new(call, host)
    }
}

/// Only gRPC's paths are shown, as others may have secrets in them, like a webhook's.
fn label(head: &Parts) -> String {
    let path = grpc::flavor(&head.headers).map_or("", |_| head.uri.path());
    [head.method.as_str(), " ", &host_key(&head.uri), path].concat()
}
