//! The service that a [`LimitLayer`](crate::LimitLayer) makes.

use std::task::{Context, Poll};

use tower_service::Service;
use weirgate::{Admit, Limiter, Terms};

use super::{LimitError, LimitFuture};
use crate::BoxError;
use crate::call::Call;

/// A service behind a [`LimitLayer`](crate::LimitLayer).
#[derive(Debug, Clone)]
pub struct Limit<S, A = Limiter> {
    pub(super) inner: S,
    pub(super) limiter: A,
    pub(super) terms: Terms,
}

impl<S: Service<R, Error: Into<BoxError>> + Clone, A: Admit, R> Service<R> for Limit<S, A> {
    type Response = S::Response;
    type Error = LimitError<BoxError, A::Error>;
    type Future = LimitFuture<S, R, A>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Self::Error>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: R) -> Self::Future {
        let acquire = self.limiter.admit(self.terms);
        LimitFuture::new(Call::new(acquire, None, self.inner.clone(), request))
    }
}
