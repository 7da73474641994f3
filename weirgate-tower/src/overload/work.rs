//! A request's wait for its permit, and its handler.

use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll};

use http::Request;
use http::request::Parts;
use http_body::Body;
use pin_project_lite::pin_project;
use tower_service::Service;
use weirgate::{Admit, Rejected, Task, TaskError, Terms};

use super::error::Cut;
use super::policy::Policy;
use super::progress::stalled;
use super::upload::Upload;
use super::{BoxError, RequestBody};
use crate::LimitError;
use crate::call::{self, Call};
use crate::held::Held;

pub(super) type Outcome<A, S, R> = Result<call::Outcome<A, S, R>, Cut>;

pin_project! {
    #[project = WorkProjection]
    pub(super) enum Work<A: Admit, S: Service<R>, R> {
        Call { #[pin] call: Call<A, S, R> },
        /// There is a body to see to, or a task to start.
        Boxed { work: Pin<Box<dyn Future<Output = Outcome<A, S, R>> + Send>> },
    }
}

impl<A, S, In> Work<A, S, Request<RequestBody<In>>>
where
    S: Service<Request<RequestBody<In>>, Response: Send, Error: Send, Future: Send>,
    S: Send + 'static,
    A: Admit<Error: From<Rejected>>,
    In: Body<Error: Into<BoxError>> + Unpin + Send + 'static,
{
    #[inline]
    pub(super) fn new(
        policy: &Arc<Policy<A>>,
        terms: Terms,
        service: S,
        head: Parts,
        body: RequestBody<In>,
    ) -> Self {
        let label = Some(label(&head));
        if body.is_end_stream() && policy.runner.is_none() {
            let request = Request::from_parts(head, body);
            let call = Call::new(policy.limiter.admit(terms), label, service, request);
            return Self::Call { call };
        }
        let (policy, progress) = (policy.clone(), body.progress.clone());
        let work = Box::pin(async move {
            let work = pin!(async {
                let upload = Upload::new(&head, body, &policy.budget);
                let (permit, body) = upload
                    .admit(&policy, terms)
                    .await
                    .map_err(LimitError::Rejected)?;
                let call = Call::admitted(
                    Held::<A>::new(permit).labelled(label),
                    service,
                    Request::from_parts(head, body),
                );
                match &policy.runner {
                    Some(runner) => to_end(runner.request().site(policy.site).submit(call)).await,
                    None => call.await,
                }
            });
            let sides = [progress.as_ref()];
            let stall = stalled(&policy.limiter, policy.client_timeout, &sides);
            tokio::select! {
                biased;
                outcome = work => Ok(outcome),
                () = stall, if progress.is_some() => Err(Cut::Stalled),
            }
        });
        Self::Boxed { work }
    }
}

impl<A: Admit, S: Service<R>, R> Future for Work<A, S, R> {
    type Output = Outcome<A, S, R>;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        match self.project() {
            WorkProjection::Call { call } => call.poll(cx).map(Ok),
            WorkProjection::Boxed { work } => work.as_mut().poll(cx),
        }
    }
}

/// The method and the path. The query is left out, as it often has secrets in it.
fn label(head: &Parts) -> String {
    const LONGEST_PATH: usize = 200;
    let path = head.uri.path();
    let end = (0..=LONGEST_PATH.min(path.len())).rfind(|&end| path.is_char_boundary(end));
    [head.method.as_str(), " ", &path[..end.unwrap_or(0)]].concat()
}

/// Awaits a handler that goes on when this is dropped.
async fn to_end<T, E, R>(
    handler: Task<Result<T, LimitError<E, R>>>,
) -> Result<T, LimitError<E, R>> {
    struct DetachOnDrop<T>(Option<Task<T>>);

    impl<T> Drop for DetachOnDrop<T> {
        fn drop(&mut self) {
            self.0.take().into_iter().for_each(Task::detach);
        }
    }

    let mut guard = DetachOnDrop(None);
    match guard.0.insert(handler).await {
        Ok(outcome) => outcome,
        Err(TaskError::Panicked(panic)) => panic.resume(),
        // The runtime is going away.
        Err(_) => Err(LimitError::Revoked),
    }
}
