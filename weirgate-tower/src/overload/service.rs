//! The service that an [`OverloadLayer`](crate::OverloadLayer) makes.

use std::sync::Arc;
use std::task::{Context, Poll};

use http::{Request, Response};
use http_body::Body;
use tower_service::Service;
use weirgate::{Admit, Limiter, Rejected};

use super::policy::Policy;
use super::{BoxError, OverloadBody, OverloadFuture, RequestBody};

/// A service behind an [`OverloadLayer`](crate::OverloadLayer).
///
/// It is always ready, and its only errors are those of the inner service.
#[derive(Debug, Clone)]
pub struct Overload<S, A = Limiter> {
    pub(super) inner: S,
    pub(super) policy: Arc<Policy<A>>,
}

impl<S, A, In, Out> Service<Request<In>> for Overload<S, A>
where
    S: Service<Request<RequestBody<In>>, Response = Response<Out>, Error: Send, Future: Send>,
    S: Clone + Send + 'static,
    A: Admit<Error: Clone + From<Rejected>>,
    In: Body<Error: Into<BoxError>> + Unpin + Send + 'static,
    Out: Body + Send + 'static,
{
    type Response = Response<OverloadBody<Out, A>>;
    type Error = S::Error;
    type Future = OverloadFuture<S, Request<RequestBody<In>>, A>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<In>) -> Self::Future {
        let (inner, (head, body)) = (self.inner.clone(), request.into_parts());
        match self.policy.is_exempt(&head) {
            true => OverloadFuture::exempt(inner, head, body),
            false => OverloadFuture::limited(&self.policy, inner, head, body),
        }
    }
}
