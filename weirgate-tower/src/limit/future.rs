//! One call of a [`Limit`](crate::Limit).

use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll};

use pin_project_lite::pin_project;
use tower_service::Service;
use weirgate::Admit;

use super::LimitError;
use crate::BoxError;
use crate::call::Call;

pin_project! {
    /// The future of a [`Limit`](crate::Limit).
    ///
    /// # Cancel safety
    ///
    /// It joins the queue when first polled. Dropping it frees its place or its slot at once.
    #[must_use = "futures do nothing unless awaited"]
    pub struct LimitFuture<S: Service<R>, R, A: Admit> {
        #[pin]
        call: Call<A, S, R>,
    }
}

impl<S: Service<R>, R, A: Admit> LimitFuture<S, R, A> {
    pub(super) fn new(call: Call<A, S, R>) -> Self {
        Self { call }
    }
}

impl<S: Service<R, Error: Into<BoxError>>, R, A: Admit> Future for LimitFuture<S, R, A> {
    type Output = Result<S::Response, LimitError<BoxError, A::Error>>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let polled = self.project().call.poll(cx);
        polled
            .map_err(LimitError::boxed)
            .map_ok(|(response, mut held)| {
                held.mark_completed();
                response
            })
    }
}

impl<S: Service<R>, R, A: Admit> fmt::Debug for LimitFuture<S, R, A> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("LimitFuture").finish_non_exhaustive()
    }
}
