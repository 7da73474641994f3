//! One request's way through an [`Overload`](crate::Overload), up to the head of its response.

use std::future::poll_fn;
use std::mem;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::time::Duration;

use http::header::CONTENT_TYPE;
use http::request::Parts;
use http::{Method, Request, Response, Version};
use http_body::Body;
use tokio::time::Instant;
use tower_service::Service;
use weirgate::{Admit, Limiter, Rejected, Task, TaskError, timeout};

use super::cut::BodyCut;
use super::error::Cut;
use super::grpc::Flavor;
use super::policy::Policy;
use super::progress::{Progress, stalled};
use super::sending::{Asked, Sending};
use super::upload::Upload;
use super::{BoxError, OverloadBody, RequestBody, grpc};
use crate::LimitError;
use crate::call::Call;
use crate::held::Held;

/// Serves a request that is exempt from the limit.
pub(super) async fn pass<S, A, In, Out>(
    mut service: S,
    head: Parts,
    body: In,
) -> Result<Response<OverloadBody<Out, A>>, S::Error>
where
    S: Service<Request<RequestBody<In>>, Response = Response<Out>>,
    A: Admit,
    In: Body<Error: Into<BoxError>> + Unpin,
{
    poll_fn(|cx| service.poll_ready(cx)).await?;
    let request = Request::from_parts(head, RequestBody::unwatched(body));
    Ok(service.call(request).await?.map(OverloadBody::exempt))
}

/// Serves a request under the limit.
pub(super) async fn serve<S, A, In, Out>(
    policy: Arc<Policy<A>>,
    service: S,
    head: Parts,
    body: In,
) -> Result<Response<OverloadBody<Out, A>>, S::Error>
where
    S: Service<Request<RequestBody<In>>, Response = Response<Out>, Error: Send, Future: Send>,
    S: Send + 'static,
    A: Admit<Error: Clone + From<Rejected>>,
    In: Body<Error: Into<BoxError>> + Unpin + Send + 'static,
    Out: Body + Send + 'static,
{
    let flavor = grpc::flavor(&head.headers);
    let grpc_type = flavor.map(|_| head.headers[CONTENT_TYPE].clone());
    let asked = Asked {
        is_head: head.method == Method::HEAD,
        is_grpc: flavor.is_some(),
    };
    let callers_timeout = grpc::timeout(&head.headers);
    let body_deadline = callers_timeout
        .filter(|_| asked.is_grpc)
        .map(|it| Instant::now() + it);
    let time = policy.timeout.min(callers_timeout.unwrap_or(Duration::MAX));
    let terms = policy.terms_for(&head);
    // Only native gRPC has client streams, and it needs HTTP/2.
    let may_stream = flavor == Some(Flavor::Native) && head.version >= Version::HTTP_2;
    let mut upload = Upload::new(
        &head,
        RequestBody::watched(body, may_stream),
        &policy.budget,
    );
    let progress = upload.body.progress.clone();

    // A future that is passed to an `async fn` is stored twice, so these are nested in place.
    let outcome = timeout(time, async {
        let work = pin!(async {
            let admitted = upload.admit(&policy, terms).await;
            let held = Held::<A>::new(admitted.map_err(LimitError::Rejected)?);
            let request = Request::from_parts(head, mem::take(&mut upload.body));
            match &policy.runner {
                Some(runner) => {
                    Box::pin(to_end(runner, Call::admitted(held, service, request))).await
                }
                None => Call::admitted(held, service, request).await,
            }
        });
        match &progress {
            Some(upload) => Box::pin(unless_stalled(&policy, upload, work)).await,
            None => Ok(work.await),
        }
    })
    .await
    .unwrap_or(Err(Cut::Late));

    let mut answer = match outcome {
        Ok(Ok((response, held))) => {
            drop(upload);
            let (head, body) = response.into_parts();
            let sending = Sending::new(&head, body, held, asked);
            let body = OverloadBody::limited(&head, sending, asked, |held, download| BodyCut {
                revoked: held.revoked(),
                deadline: body_deadline,
                upload: progress,
                download,
                policy,
            });
            return Ok(Response::from_parts(head, body));
        }
        Ok(Err(LimitError::Inner(error))) => return Err(error),
        Ok(Err(LimitError::Rejected(reason))) => policy.refusal(reason),
        // The handler may have done part of its work, so no `Retry-After` invites a repeat.
        Ok(Err(LimitError::Revoked)) => empty(Cut::Revoked),
        Err(cut) => {
            // Nothing watches the upload from here on, and under `run_to_end` its handler lives.
            progress.inspect(|upload| upload.cut(cut));
            empty(cut)
        }
    };
    upload.discard();
    if let Some(content_type) = grpc_type {
        grpc::translate(&mut answer, content_type);
    }
    Ok(answer.map(OverloadBody::own))
}

fn empty<B: Default>(cut: Cut) -> Response<B> {
    let mut response = Response::default();
    *response.status_mut() = cut.status();
    response
}

async fn unless_stalled<A: Admit, T>(
    policy: &Policy<A>,
    upload: &Arc<Progress>,
    work: impl Future<Output = T>,
) -> Result<T, Cut> {
    let sides = [Some(upload)];
    tokio::select! {
        biased;
        output = work => Ok(output),
        () = stalled(&policy.limiter, policy.client_timeout, &sides) => Err(Cut::Stalled),
    }
}

/// Runs `call` as a task that goes on when this is dropped.
async fn to_end<T, E, R>(
    runner: &Limiter,
    call: impl Future<Output = Result<T, LimitError<E, R>>> + Send + 'static,
) -> Result<T, LimitError<E, R>>
where
    Result<T, LimitError<E, R>>: Send + 'static,
{
    struct DetachOnDrop<T>(Option<Task<T>>);

    impl<T> Drop for DetachOnDrop<T> {
        fn drop(&mut self) {
            self.0.take().into_iter().for_each(Task::detach);
        }
    }

    let mut handler = DetachOnDrop(None);
    match Pin::new(handler.0.insert(runner.submit(call))).await {
        Ok(outcome) => outcome,
        Err(TaskError::Panicked(panic)) => panic.resume(),
        // The runtime is going away.
        Err(_) => Err(LimitError::Revoked),
    }
}
