//! The layer that makes an [`Outbound`], and its options.

use std::fmt;
use std::panic::Location;
use std::sync::Arc;
use std::time::Duration;

use http::request::Parts;
use tower_layer::Layer;
use weirgate::{Limiter, Terms};

use super::{Outbound, host_key};
use crate::retry_after::DEFAULT_CAP;

type FromHead<T> = Arc<dyn Fn(&Parts) -> T + Send + Sync>;

/// Runs every call of an HTTP or gRPC client under a limiter, with its host as the key.
///
/// - The limiter's `key_limit`, `key_rate` and `key_breaker` hold for each [host](host_key).
/// - A 5xx, a 429, an inner `Err` and a broken body count as failures. So do gRPC's `UNKNOWN`,
///   `DEADLINE_EXCEEDED`, `RESOURCE_EXHAUSTED`, `INTERNAL`, `UNAVAILABLE` and `DATA_LOSS`.
/// - An error with `Retry-After` or `grpc-retry-pushback-ms` pauses its host. The caller still gets
///   that response: the layer repeats nothing.
/// - A gRPC call takes what is left of the [deadline](weirgate::context::deadline) as its
///   `grpc-timeout`, unless it has a shorter one.
/// - The slot is held until the response's body has ended or is dropped, or has gone unread for a second.
///
/// A tonic `Channel` adds its host after this layer has seen the request. Name each channel with
/// [`key`](Self::key) if several share a limiter.
///
/// ```
/// use hyper_util::client::legacy::Client;
/// use hyper_util::rt::TokioExecutor;
/// use tower::Layer;
/// use weirgate::{Breaker, Limiter, Rate};
/// use weirgate_tower::OutboundLayer;
///
/// let hosts = Limiter::builder(32, 1024)
///     .key_limit(4)
///     .key_rate(Rate::per_second(10))
///     .key_breaker(Breaker::new())
///     .build();
/// let client = Client::builder(TokioExecutor::new()).build_http::<String>();
/// let client = OutboundLayer::new(hosts).layer(client);
/// ```
#[derive(Clone)]
#[must_use]
pub struct OutboundLayer {
    pub(super) limiter: Limiter,
    pub(super) terms: Terms,
    pub(super) key: FromHead<String>,
    pub(super) cost: Option<FromHead<u64>>,
    pub(super) max_pause: Duration,
}

impl OutboundLayer {
    /// A layer on `limiter`.
    #[track_caller]
    pub fn new(limiter: Limiter) -> Self {
        Self {
            limiter,
            terms: Terms::new().site(Location::caller()),
            key: Arc::new(|request| host_key(&request.uri)),
            cost: None,
            max_pause: DEFAULT_CAP,
        }
    }

    /// Gives each request a key in place of its host. The same text names it to
    /// [`Limiter::pause_key`] and [`weirgate::Request::key`].
    pub fn key<K: Into<String>>(
        mut self,
        key: impl Fn(&Parts) -> K + Send + Sync + 'static,
    ) -> Self {
        self.key = Arc::new(move |request| key(request).into());
        self
    }

    /// Gives each request a cost, as [`weirgate::Request::cost`] does.
    pub fn cost(mut self, cost: impl Fn(&Parts) -> u64 + Send + Sync + 'static) -> Self {
        self.cost = Some(Arc::new(cost));
        self
    }

    /// The longest that one response can pause its host: five minutes unless set. With zero, none can.
    pub fn max_pause(mut self, time: Duration) -> Self {
        self.max_pause = time;
        self
    }
}

impl<S> Layer<S> for OutboundLayer {
    type Service = Outbound<S>;

    fn layer(&self, inner: S) -> Outbound<S> {
        let layer = self.clone();
        Outbound { inner, layer }
    }
}

impl fmt::Debug for OutboundLayer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("OutboundLayer")
            .field("limiter", &self.limiter)
            .field("max_pause", &self.max_pause)
            .finish_non_exhaustive()
    }
}
