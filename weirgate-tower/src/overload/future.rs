//! One request to an [`Overload`](crate::Overload), up to the head of its response.

use std::fmt;
use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use http::header::CONTENT_TYPE;
use http::request::Parts;
use http::{HeaderValue, Method, Request, Response, Version};
use http_body::Body;
use pin_project_lite::pin_project;
use tokio::time::Instant;
use tower_service::Service;
use weirgate::{Admit, Rejected, Terms, Timeout, timeout};

use super::cut::BodyCut;
use super::error::Cut;
use super::policy::Policy;
use super::progress::Progress;
use super::sending::{Asked, Sending};
use super::work::{Outcome, Work};
use super::{BoxError, OverloadBody, RequestBody};
use crate::LimitError;
use crate::grpc::{self, Flavor};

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
        kind: Kind<S, R, A>,
    }
}

pin_project! {
    #[project = KindProjection]
    enum Kind<S: Service<R>, R, A: Admit> {
        Limited {
            #[pin]
            work: Timeout<Work<A, S, R>, Outcome<A, S, R>>,
            answer: Option<Answer<A>>,
        },
        Exempt { call: Pin<Box<dyn Future<Output = Result<S::Response, S::Error>> + Send>> },
    }
}

/// What it takes to answer a request, once its handler has the rest.
struct Answer<A> {
    policy: Arc<Policy<A>>,
    terms: Terms,
    /// Whether its `max_wait` is the time to its deadline.
    waits_to_deadline: bool,
    /// The content type of a gRPC request.
    grpc_type: Option<HeaderValue>,
    is_head: bool,
    body_deadline: Option<Instant>,
    upload: Option<Arc<Progress>>,
}

impl<S, A, In> OverloadFuture<S, Request<RequestBody<In>>, A>
where
    S: Service<Request<RequestBody<In>>, Response: Send, Error: Send, Future: Send>,
    S: Send + 'static,
    A: Admit<Error: From<Rejected>>,
    In: Body<Error: Into<BoxError>> + Unpin + Send + 'static,
{
    pub(super) fn exempt(mut service: S, head: Parts, body: In) -> Self {
        let call = Box::pin(async move {
            poll_fn(|cx| service.poll_ready(cx)).await?;
            service
                .call(Request::from_parts(head, RequestBody::unwatched(body)))
                .await
        });
        let kind = Kind::Exempt { call };
        Self { kind }
    }

    #[inline]
    pub(super) fn limited(policy: &Arc<Policy<A>>, service: S, head: Parts, body: In) -> Self {
        let (flavor, callers_time) = (grpc::flavor(&head.headers), grpc::timeout(&head.headers));
        // Only native gRPC has client streams, and it needs HTTP/2.
        let may_stream = flavor == Some(Flavor::Native) && head.version >= Version::HTTP_2;
        let body = RequestBody::watched(body, may_stream);
        let time = policy.timeout.min(callers_time.unwrap_or(Duration::MAX));
        let (mut terms, waits_to_deadline) = (policy.terms_for(&head), time < policy.max_wait());
        if waits_to_deadline {
            // A wait for a rate that is known to pass the deadline is then refused at once.
            terms = terms.max_wait(time);
        }
        let answer = Some(Answer {
            policy: policy.clone(),
            terms,
            waits_to_deadline,
            grpc_type: flavor.map(|_| head.headers[CONTENT_TYPE].clone()),
            is_head: head.method == Method::HEAD,
            body_deadline: flavor.and(callers_time).map(|time| Instant::now() + time),
            upload: body.progress.clone(),
        });
        let work = timeout(time, Work::new(policy, terms, service, head, body));
        let kind = Kind::Limited { work, answer };
        Self { kind }
    }
}

impl<S, R, A, Out> Future for OverloadFuture<S, R, A>
where
    S: Service<R, Response = Response<Out>>,
    A: Admit<Error: Clone>,
    Out: Body + Send + 'static,
{
    type Output = Result<Response<OverloadBody<Out, A>>, S::Error>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let (work, answer) = match self.project().kind.project() {
            KindProjection::Limited { work, answer } => (work, answer),
            KindProjection::Exempt { call } => {
                return call
                    .as_mut()
                    .poll(cx)
                    .map_ok(|it| it.map(OverloadBody::exempt));
            }
        };
        let outcome = ready!(work.poll(cx)).unwrap_or(Err(Cut::Late));
        let answer = answer.take().expect("the work ends once");
        let mut own = match outcome {
            Ok(Ok((response, held))) => {
                let asked = Asked {
                    is_head: answer.is_head,
                    is_grpc: answer.grpc_type.is_some(),
                };
                let (head, body) = response.into_parts();
                let sending = Sending::new(&head, body, held, asked);
                let body = OverloadBody::limited(&head, sending, asked, |held, download| BodyCut {
                    policy: answer.policy,
                    revoked: held.revoked(),
                    deadline: answer.body_deadline,
                    upload: answer.upload,
                    download,
                });
                return Poll::Ready(Ok(Response::from_parts(head, body)));
            }
            Ok(Err(LimitError::Inner(error))) => return Poll::Ready(Err(error)),
            Ok(Err(LimitError::Rejected(reason)))
                if answer.waits_to_deadline && A::rejected(&reason) == Some(Rejected::TimedOut) =>
            {
                answer.cut(Cut::Late)
            }
            Ok(Err(LimitError::Rejected(reason))) => {
                let is_grpc = answer.grpc_type.is_some();
                answer.policy.refusal(reason, answer.terms, is_grpc)
            }
            Ok(Err(LimitError::Revoked)) => answer.cut(Cut::Revoked),
            Err(cut) => answer.cut(cut),
        };
        if let Some(content_type) = answer.grpc_type {
            grpc::translate(&mut own, content_type);
        }
        Poll::Ready(Ok(own.map(OverloadBody::own)))
    }
}

impl<A> Answer<A> {
    /// The handler may have done part of its work, so no `Retry-After` invites a repeat.
    fn cut<B: Default>(&self, cut: Cut) -> Response<B> {
        // Nothing watches the upload from here on, and under `run_to_end` its handler lives.
        self.upload.as_ref().inspect(|upload| upload.cut(cut));
        let mut response = Response::default();
        *response.status_mut() = cut.status();
        response
    }
}

impl<S: Service<R>, R, A: Admit> fmt::Debug for OverloadFuture<S, R, A> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("OverloadFuture").finish_non_exhaustive()
    }
}
