//! What all of a layer's services share: the terms of a request, and the answer to a refused one.

use std::fmt;
use std::panic::Location;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::header::RETRY_AFTER;
use http::request::Parts;
use http::{Response, StatusCode};
use weirgate::{Admit, Limiter, Rejected, Terms};

use super::budget::Budget;
use super::throughput::Throughput;
use crate::grpc;

/// A server cannot always tell that a queued client has left, so no wait is endless by default.
const DEFAULT_MAX_WAIT: Duration = Duration::from_secs(5);
const DEFAULT_QUEUE_BYTES: usize = 64 * 1024 * 1024;
const DEFAULT_CLIENT_TIMEOUT: Duration = Duration::from_secs(10);

type Exemption = Arc<dyn Fn(&Parts) -> bool + Send + Sync>;
type Shaper = Arc<dyn Fn(&mut Response<Bytes>) + Send + Sync>;
type Rule = Arc<dyn Fn(&Parts, Terms) -> Terms + Send + Sync>;

#[derive(Clone)]
pub(super) struct Policy<A> {
    pub(super) limiter: A,
    /// Where the user made the layer.
    pub(super) site: &'static Location<'static>,
    /// The answer when there is too much work.
    pub(super) status: StatusCode,
    /// Runs handlers apart from their connections, for `run_to_end`.
    pub(super) runner: Option<Limiter>,
    pub(super) rules: Vec<Rule>,
    pub(super) exemptions: Vec<Exemption>,
    pub(super) shapers: Vec<Shaper>,
    pub(super) budget: Arc<Budget>,
    pub(super) client_timeout: Duration,
    pub(super) timeout: Duration,
    terms: Terms,
    throughput: Arc<Throughput>,
}

impl<A: Admit> Policy<A> {
    #[track_caller]
    pub(super) fn new(limiter: A) -> Self {
        let site = Location::caller();
        let terms = match limiter.max_wait() {
            Some(_) => Terms::new().site(site),
            None => Terms::new().site(site).max_wait(DEFAULT_MAX_WAIT),
        };
        Self {
            limiter,
            site,
            status: StatusCode::SERVICE_UNAVAILABLE,
            runner: None,
            rules: Vec::new(),
            exemptions: Vec::new(),
            shapers: Vec::new(),
            budget: Budget::new(DEFAULT_QUEUE_BYTES),
            client_timeout: DEFAULT_CLIENT_TIMEOUT,
            timeout: Duration::MAX,
            terms,
            throughput: Arc::default(),
        }
    }

    pub(super) fn is_exempt(&self, request: &Parts) -> bool {
        grpc::is_health_check(request) || self.exemptions.iter().any(|skip| skip(request))
    }

    pub(super) fn max_wait(&self) -> Duration {
        self.limiter.max_wait().unwrap_or(DEFAULT_MAX_WAIT)
    }

    pub(super) fn terms_for(&self, request: &Parts) -> Terms {
        let rules = self.rules.iter();
        rules.fold(self.terms, |terms, rule| rule(request, terms))
    }

    pub(super) fn refusal(&self, reason: A::Error, terms: Terms, is_grpc: bool) -> Response<Bytes>
    where
        A::Error: Clone,
    {
        let (stats, mut response) = (self.limiter.stats(), Response::default());
        let rejected = A::rejected(&reason);
        *response.status_mut() = match rejected {
            _ if stats.closed || A::is_outage(&reason) => StatusCode::SERVICE_UNAVAILABLE,
            Some(Rejected::Open) => StatusCode::SERVICE_UNAVAILABLE,
            Some(Rejected::Throttled) => StatusCode::TOO_MANY_REQUESTS,
            _ => self.status,
        };
        let millis = match rejected {
            Some(Rejected::Throttled | Rejected::Open) => self.millis_until_ready(terms),
            _ => self.throughput.retry_after(&stats) * 1000,
        };
        let seconds = millis.div_ceil(1000);
        response.headers_mut().insert(RETRY_AFTER, seconds.into());
        for shape in &self.shapers {
            response.extensions_mut().insert(reason.clone());
            shape(&mut response);
        }
        // gRPC can say the wait more exactly, unless a shaper has chosen another.
        let headers = response.headers_mut();
        if is_grpc && headers.get(RETRY_AFTER) == Some(&seconds.into()) {
            headers.entry(grpc::PUSHBACK).or_insert(millis.into());
        }
        response.extensions_mut().insert(reason);
        response
    }

    /// Rounded up, so that a caller who obeys it is not early.
    fn millis_until_ready(&self, terms: Terms) -> u64 {
        match self.limiter.ready_in(terms).as_nanos().div_ceil(1_000_000) {
            // No time is known, as during a breaker's trial, and 0 would invite a busy loop.
            0 => 1000,
            millis => millis.try_into().unwrap_or(u64::MAX),
        }
    }
}

impl<A: fmt::Debug> fmt::Debug for Policy<A> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Policy")
            .field("limiter", &self.limiter)
            .field("status", &self.status)
            .field("run_to_end", &self.runner.is_some())
            .field("queue_bytes", &self.budget.limit)
            .field("client_timeout", &self.client_timeout)
            .field("timeout", &self.timeout)
            .finish_non_exhaustive()
    }
}
