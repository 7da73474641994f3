//! One request to an [`Overload`](crate::Overload), up to the head of its response.

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use http::{HeaderValue, Method, Request, Response, StatusCode};
use http_body::Body;
use pin_project_lite::pin_project;
use tower_service::Service;
use weirgate::{Admit, Task, TaskError};

use super::policy::{Policy, empty_response};
use super::sending::Asked;
use super::{OverloadBody, grpc};
use crate::LimitError;
use crate::call::{Call, Outcome};

pin_project! {
    /// The future of an [`Overload`](crate::Overload).
    ///
    /// # Cancel safety
    ///
    /// It joins the queue when first polled. Dropping it frees its place or its slot at once, unless
    /// its handler has started under [`run_to_end`](crate::OverloadLayer::run_to_end).
    #[must_use = "futures do nothing unless awaited"]
    pub struct OverloadFuture<S: Service<R>, R, A: Admit> {
        #[pin]
        call: Call<A, S, R>,
        apart: Apart<Outcome<A, S, R>>,
        policy: Arc<Policy<A>>,
        grpc_type: Option<HeaderValue>,
        is_head: bool,
    }
}

/// A handler that goes on when this is dropped.
struct Apart<T>(Option<Task<T>>);

impl<T> Drop for Apart<T> {
    fn drop(&mut self) {
        if let Some(task) = self.0.take() {
            task.detach();
        }
    }
}

impl<S, A, In, Out> OverloadFuture<S, Request<In>, A>
where
    S: Service<Request<In>, Response = Response<Out>, Error: Send, Future: Send>,
    S: Clone + Send + 'static,
    A: Admit,
    In: Send + 'static,
    Out: Send + 'static,
{
    pub(super) fn new(policy: Arc<Policy<A>>, service: S, request: Request<In>) -> Self {
        let (terms, request) = policy.terms_for(request);
        Self {
            grpc_type: grpc::content_type(request.headers()).cloned(),
            is_head: request.method() == Method::HEAD,
            call: Call::new(policy.limiter.admit(terms), service, request),
            apart: Apart(None),
            policy,
        }
    }

    fn poll_outcome(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Outcome<A, S, Request<In>>> {
        let mut this = self.project();
        let Some(runner) = &this.policy.runner else {
            return this.call.poll(cx);
        };
        ready!(this.call.as_mut().poll_admitted(cx)).map_err(LimitError::Rejected)?;
        let start = || runner.submit(this.call.take_admitted());
        let handler = this.apart.0.get_or_insert_with(start);
        Poll::Ready(match ready!(Pin::new(handler).poll(cx)) {
            Ok(outcome) => outcome,
            Err(TaskError::Panicked(panic)) => panic.resume(),
            // The runtime is going away.
            Err(_) => Err(LimitError::Revoked),
        })
    }
}

impl<S, A, In, Out> Future for OverloadFuture<S, Request<In>, A>
where
    S: Service<Request<In>, Response = Response<Out>, Error: Send, Future: Send>,
    S: Clone + Send + 'static,
    A: Admit,
    In: Send + 'static,
    Out: Body + Send + 'static,
{
    type Output = Result<Response<OverloadBody<Out, A>>, S::Error>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let outcome = ready!(self.as_mut().poll_outcome(cx));
        let grpc_type = self.grpc_type.as_ref();
        Poll::Ready(match outcome {
            Ok((response, held)) => {
                let asked = Asked {
                    is_head: self.is_head,
                    is_grpc: grpc_type.is_some(),
                };
                Ok(OverloadBody::wrap(response, held, asked))
            }
            Err(LimitError::Rejected(error)) => Ok(self.policy.refusal(&error, grpc_type)),
            // The handler may have done part of its work, so no `Retry-After` invites a repeat.
            Err(LimitError::Revoked) => {
                Ok(empty_response(StatusCode::SERVICE_UNAVAILABLE, grpc_type))
            }
            Err(LimitError::Inner(error)) => Err(error),
        })
    }
}

impl<S: Service<R>, R, A: Admit> fmt::Debug for OverloadFuture<S, R, A> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("OverloadFuture").finish_non_exhaustive()
    }
}
