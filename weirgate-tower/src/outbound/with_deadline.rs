//! Gives a gRPC call the context's deadline.

use std::task::{Context, Poll};

use http::Request;
use tokio::time::Instant;
use tower_service::Service;
use weirgate::context;

use crate::grpc;

/// It sits inside the limit, so that the time spent in the queue is not promised to the server.
pub(super) struct WithDeadline<S>(pub(super) S);

impl<S: Service<Request<B>>, B> Service<Request<B>> for WithDeadline<S> {
    type Response = S::Response;
    type Error = S::Error;
    type Future = S::Future;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.0.poll_ready(cx)
    }

    fn call(&mut self, mut request: Request<B>) -> S::Future {
        if grpc::flavor(request.headers()).is_some()
            && let Some(deadline) = context::deadline()
        {
            grpc::shorten_timeout(request.headers_mut(), deadline - Instant::now());
        }
        self.0.call(request)
    }
}
