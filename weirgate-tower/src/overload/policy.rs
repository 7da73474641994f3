//! What all of a layer's services share: the terms of a request, and the answer to a refused one.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use http::header::{CONTENT_TYPE, RETRY_AFTER};
use http::request::Parts;
use http::{HeaderValue, Request, Response, StatusCode};
use weirgate::{Admit, Limiter, Terms};

use super::grpc;
use super::throughput::Throughput;

/// A server cannot always tell that a queued client has left, so no wait is endless by default.
const DEFAULT_MAX_WAIT: Duration = Duration::from_secs(5);

type Rule = Arc<dyn Fn(&Parts, Terms) -> Terms + Send + Sync>;

#[derive(Clone)]
pub(super) struct Policy<A> {
    pub(super) limiter: A,
    /// The answer when there is too much work.
    pub(super) status: StatusCode,
    /// Runs handlers apart from their connections, for `run_to_end`.
    pub(super) runner: Option<Limiter>,
    pub(super) rules: Vec<Rule>,
    terms: Terms,
    throughput: Arc<Throughput>,
}

impl<A: Admit> Policy<A> {
    pub(super) fn new(limiter: A) -> Self {
        let terms = match limiter.max_wait() {
            Some(_) => Terms::new(),
            None => Terms::new().max_wait(DEFAULT_MAX_WAIT),
        };
        Self {
            limiter,
            status: StatusCode::SERVICE_UNAVAILABLE,
            runner: None,
            rules: Vec::new(),
            terms,
            throughput: Arc::default(),
        }
    }

    pub(super) fn terms_for<B>(&self, request: Request<B>) -> (Terms, Request<B>) {
        if self.rules.is_empty() {
            return (self.terms, request);
        }
        let (parts, body) = request.into_parts();
        let mut terms = self.terms;
        for rule in &self.rules {
            terms = rule(&parts, terms);
        }
        (terms, Request::from_parts(parts, body))
    }

    pub(super) fn refusal<B: Default>(
        &self,
        error: &A::Error,
        grpc_type: Option<&HeaderValue>,
    ) -> Response<B> {
        let stats = self.limiter.stats();
        let status = if stats.closed || A::is_outage(error) {
            StatusCode::SERVICE_UNAVAILABLE
        } else {
            self.status
        };
        let mut response = empty_response(status, grpc_type);
        let seconds = self.throughput.retry_after(&stats);
        response.headers_mut().insert(RETRY_AFTER, seconds.into());
        response
    }
}

/// Says `status` in the caller's protocol. `grpc_type` is the content type of a gRPC request.
pub(super) fn empty_response<B: Default>(
    status: StatusCode,
    grpc_type: Option<&HeaderValue>,
) -> Response<B> {
    let mut response = Response::default();
    match grpc_type {
        Some(content_type) => {
            let headers = response.headers_mut();
            *headers = grpc::status_fields(status);
            headers.insert(CONTENT_TYPE, content_type.clone());
        }
        None => *response.status_mut() = status,
    }
    response
}

impl<A: fmt::Debug> fmt::Debug for Policy<A> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Policy")
            .field("limiter", &self.limiter)
            .field("status", &self.status)
            .field("run_to_end", &self.runner.is_some())
            .finish_non_exhaustive()
    }
}
