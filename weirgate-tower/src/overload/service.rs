//! The service that an [`OverloadLayer`](crate::OverloadLayer) makes.

use std::sync::Arc;
use std::task::{Context, Poll};

use http::{Request, Response};
use http_body::Body;
use tower_service::Service;
use weirgate::{Admit, Limiter};

use super::policy::Policy;
use super::{OverloadBody, OverloadFuture};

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
    S: Service<Request<In>, Response = Response<Out>, Error: Send, Future: Send>,
    S: Clone + Send + 'static,
    A: Admit,
    In: Send + 'static,
    Out: Body + Send + 'static,
{
    type Response = Response<OverloadBody<Out, A>>;
    type Error = S::Error;
    type Future = OverloadFuture<S, Request<In>, A>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<In>) -> Self::Future {
        OverloadFuture::new(self.policy.clone(), self.inner.clone(), request)
    }
}
