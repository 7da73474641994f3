//! The layer that makes an [`Overload`], and its options.

use std::hash::Hash;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::request::Parts;
use http::{Response, StatusCode};
use tower_layer::Layer;
use weirgate::{Admit, Limiter, Priority, Terms};

use super::Overload;
use super::budget::Budget;
use super::policy::Policy;

/// Runs every request of an HTTP or gRPC service under a limiter, and answers those it refuses.
///
/// - A refusal is a 503 with `Retry-After`, or `UNAVAILABLE` with `grpc-retry-pushback-ms` for a gRPC
///   caller. Its reason is an extension of the response: a [`Rejected`](weirgate::Rejected) for a
///   [`Limiter`].
/// - A refusal for a rate or a pause is a 429, or `RESOURCE_EXHAUSTED`. For these and for an open
///   breaker, `Retry-After` is the time until such a request could start, rounded up.
/// - No client can hold the others up: see [`queue_bytes`](Self::queue_bytes) and
///   [`client_timeout`](Self::client_timeout). The inner service gets a
///   [`RequestBody`](crate::RequestBody).
/// - A caller's `grpc-timeout` is the request's deadline, and gRPC health checks are exempt.
/// - A request waits 5 s at most, unless the limiter has a `max_wait` of its own.
/// - The permit is held to the end of the response's body. If it is revoked, the handler or the
///   body is dropped.
/// - A 5xx, a failing body and an inner `Err` count as failures, and a client that leaves as aborted.
///
/// All services made by this layer and its clones share the one limit. They need a Tokio runtime
/// with its timer enabled, and bodies that are `Unpin`, as hyper's, axum's and tonic's are; put any
/// other in `Box::pin`.
///
/// ```
/// use axum::{Router, routing::get};
/// use weirgate::Limiter;
/// use weirgate_tower::OverloadLayer;
///
/// let overload = OverloadLayer::new(Limiter::new(8, 64))
///     .key(|request| request.headers.get("x-tenant").cloned())
///     .weight(|request| if request.uri.path() == "/export" { 4 } else { 1 });
/// let app: Router = Router::new().route("/", get(async || "hello")).layer(overload);
/// ```
#[derive(Debug, Clone)]
#[must_use]
pub struct OverloadLayer<A = Limiter> {
    policy: Arc<Policy<A>>,
}

impl<A: Admit> OverloadLayer<A> {
    /// A layer on `limiter`.
    #[track_caller]
    pub fn new(limiter: A) -> Self {
        let policy = Arc::new(Policy::new(limiter));
        Self { policy }
    }

    /// Refuses with 429, or `RESOURCE_EXHAUSTED` for a gRPC caller, also when no rate is the cause.
    ///
    /// A closed limiter, an open breaker, a revoked permit and a fleet that cannot reach its server
    /// still give 503, since the caller is not the cause.
    pub fn too_many_requests(mut self) -> Self {
        Arc::make_mut(&mut self.policy).status = StatusCode::TOO_MANY_REQUESTS;
        self
    }

    /// Keeps a handler going, with its permit, after its client has left.
    ///
    /// Each admitted handler then runs as a task of its own, with the request's span and context.
    /// A queued request still leaves with its client, and a revoked permit still stops the handler.
    #[track_caller]
    pub fn run_to_end(mut self) -> Self {
        Arc::make_mut(&mut self.policy).runner = Some(Limiter::new(usize::MAX, 0));
        self
    }

    /// Exempts the requests for which `skip` is true, besides gRPC health checks and those of
    /// earlier calls. They take no slot and have no deadline, and a shutdown does not cut them.
    pub fn skip(mut self, skip: impl Fn(&Parts) -> bool + Send + Sync + 'static) -> Self {
        Arc::make_mut(&mut self.policy)
            .exemptions
            .push(Arc::new(skip));
        self
    }

    /// Lets `shape` change each refusal. For a gRPC caller, the headers then become metadata and the
    /// body is left out.
    ///
    /// ```
    /// # use weirgate::Limiter;
    /// # use weirgate_tower::OverloadLayer;
    /// let overload = OverloadLayer::new(Limiter::new(8, 64)).on_refusal(|reason, response| {
    ///     *response.body_mut() = reason.to_string().into();
    /// });
    /// ```
    pub fn on_refusal(
        mut self,
        shape: impl Fn(&A::Error, &mut Response<Bytes>) + Send + Sync + 'static,
    ) -> Self {
        let shaper = move |response: &mut Response<Bytes>| {
            let reason = response.extensions_mut().remove();
            shape(&reason.expect("a refusal has its reason"), response);
        };
        Arc::make_mut(&mut self.policy)
            .shapers
            .push(Arc::new(shaper));
        self
    }

    /// The memory for the bodies of requests that wait: 64 MiB unless set. Past it, the request with
    /// the largest body is refused as [`Full`](weirgate::Rejected::Full).
    ///
    /// They are read while they wait because, over HTTP/2, unread bodies would fill the connection's
    /// window and starve the admitted requests.
    pub fn queue_bytes(mut self, bytes: usize) -> Self {
        Arc::make_mut(&mut self.policy).budget = Budget::new(bytes);
        self
    }

    /// How long a request may wait on its client without 1 KiB moving: 10 s unless set. After that,
    /// as soon as others wait or are refused, it ends with 408 or a broken body.
    ///
    /// An event stream or a gRPC stream that has nothing to say is not waiting on its client.
    ///
    /// # Panics
    ///
    /// If `timeout` is zero.
    #[track_caller]
    pub fn client_timeout(mut self, timeout: Duration) -> Self {
        assert!(!timeout.is_zero(), "`client_timeout` must not be zero");
        Arc::make_mut(&mut self.policy).client_timeout = timeout;
        self
    }

    /// Gives each request this long, in the queue and in its handler, to have the head of its
    /// response. It then ends with 504 or `DEADLINE_EXCEEDED`.
    ///
    /// A shorter `grpc-timeout` comes first. The handler sees either in
    /// [`context::deadline`](weirgate::context::deadline).
    ///
    /// # Panics
    ///
    /// If `timeout` is zero.
    #[track_caller]
    pub fn timeout(mut self, timeout: Duration) -> Self {
        assert!(!timeout.is_zero(), "`timeout` must not be zero");
        Arc::make_mut(&mut self.policy).timeout = timeout;
        self
    }

    /// Shares the limit fairly among keys, as [`weirgate::Request::key`] does.
    ///
    /// The key cannot borrow from the request: give a cloned `HeaderValue`, say, and not a `&str`.
    pub fn key<K: Hash>(self, key: impl Fn(&Parts) -> K + Send + Sync + 'static) -> Self {
        self.rule(move |request, terms| terms.key(key(request)))
    }

    /// Gives each request a priority, as [`weirgate::Request::priority`] does.
    pub fn priority(self, priority: impl Fn(&Parts) -> Priority + Send + Sync + 'static) -> Self {
        self.rule(move |request, terms| terms.priority(priority(request)))
    }

    /// Gives each request a weight, as [`weirgate::Request::weight`] does. 0 counts as 1.
    pub fn weight(self, weight: impl Fn(&Parts) -> usize + Send + Sync + 'static) -> Self {
        self.rule(move |request, terms| terms.weight(weight(request)))
    }

    /// Gives each request a cost, as [`weirgate::Request::cost`] does.
    pub fn cost(self, cost: impl Fn(&Parts) -> u64 + Send + Sync + 'static) -> Self {
        self.rule(move |request, terms| terms.cost(cost(request)))
    }

    fn rule(mut self, rule: impl Fn(&Parts, Terms) -> Terms + Send + Sync + 'static) -> Self {
        Arc::make_mut(&mut self.policy).rules.push(Arc::new(rule));
        self
    }
}

impl<A, S> Layer<S> for OverloadLayer<A> {
    type Service = Overload<S, A>;

    fn layer(&self, inner: S) -> Overload<S, A> {
        let policy = self.policy.clone();
        Overload { inner, policy }
    }
}
