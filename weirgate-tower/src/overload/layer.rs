//! The layer that makes an [`Overload`], and its options.

use std::hash::Hash;
use std::sync::Arc;

use http::StatusCode;
use http::request::Parts;
use tower_layer::Layer;
use weirgate::{Admit, Limiter, Priority, Terms};

use super::Overload;
use super::policy::Policy;

/// Runs every request of an HTTP or gRPC service under a limiter, and answers those it refuses.
///
/// - A refusal is a 503 with `Retry-After`, or `UNAVAILABLE` for a gRPC caller.
/// - A request waits 5 s at most, unless the limiter has a `max_wait` of its own.
/// - The permit is held to the end of the response's body. If it is revoked, the handler or the
///   body is dropped.
/// - A 5xx, a failing body and an inner `Err` count as failures, and a client that leaves as aborted.
///
/// All services made by this layer and its clones share the one limit. They need a Tokio runtime
/// with its timer enabled, and a response body that is `Unpin`, as axum's and tonic's are; put any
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
    pub fn new(limiter: A) -> Self {
        let policy = Arc::new(Policy::new(limiter));
        Self { policy }
    }

    /// Refuses with 429, or `RESOURCE_EXHAUSTED` for a gRPC caller.
    ///
    /// A closed limiter, a revoked permit and a fleet that cannot reach its server still give 503,
    /// since the caller is not the cause.
    pub fn too_many_requests(mut self) -> Self {
        Arc::make_mut(&mut self.policy).status = StatusCode::TOO_MANY_REQUESTS;
        self
    }

    /// Keeps a handler going, with its permit, after its client has left.
    ///
    /// Each admitted handler then runs as a task of its own, with the request's span and context.
    /// A queued request still leaves with its client, and a revoked permit still stops the handler.
    pub fn run_to_end(mut self) -> Self {
        Arc::make_mut(&mut self.policy).runner = Some(Limiter::new(usize::MAX, 0));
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
