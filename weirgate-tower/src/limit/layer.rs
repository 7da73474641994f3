//! The layer that makes a [`Limit`].

use std::panic::Location;

use tower_layer::Layer;
use weirgate::{Limiter, Terms};

use super::Limit;

/// Runs every call of a service under a limiter.
///
/// All services made by this layer share the one limit. The service is always ready: a call waits
/// for its permit in its own future, and only then readies a clone of the inner service. An inner
/// `Err` counts as a failure, and a dropped call as aborted.
///
/// The permit goes back with the response. Put an HTTP or gRPC server behind
/// [`OverloadLayer`](crate::OverloadLayer) instead. This layer cannot see bodies, so stalled clients
/// would keep their slots, and over HTTP/2 queued uploads would starve the admitted ones.
///
/// ```
/// use tower::{ServiceBuilder, ServiceExt};
/// use weirgate::{Limiter, Rejected};
/// use weirgate_tower::{LimitError, LimitLayer};
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() {
/// let limiter = Limiter::new(8, 64);
/// let parse = ServiceBuilder::new()
///     .layer(LimitLayer::new(limiter.clone()))
///     .service_fn(async |text: &str| text.parse::<u8>());
///
/// assert_eq!(parse.clone().oneshot("7").await.unwrap(), 7);
/// limiter.close();
/// assert!(matches!(parse.oneshot("7").await, Err(LimitError::Rejected(Rejected::Closed))));
/// # }
/// ```
#[derive(Debug, Clone)]
pub struct LimitLayer<A = Limiter> {
    limiter: A,
    terms: Terms,
}

impl<A> LimitLayer<A> {
    /// A layer on `limiter`.
    #[track_caller]
    pub fn new(limiter: A) -> Self {
        let terms = Terms::new().site(Location::caller());
        Self { limiter, terms }
    }
}

impl<A: Clone, S> Layer<S> for LimitLayer<A> {
    type Service = Limit<S, A>;

    fn layer(&self, inner: S) -> Limit<S, A> {
        let (limiter, terms) = (self.limiter.clone(), self.terms);
        Limit {
            inner,
            limiter,
            terms,
        }
    }
}
