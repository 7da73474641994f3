//! A fallback for a stream that fails.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use futures_core::{FusedStream, Stream};
use pin_project_lite::pin_project;

use super::common::fused::Fused;

pin_project! {
    /// The stream of [`resume_on_error`](crate::FlowExt::resume_on_error).
    #[must_use = "streams do nothing unless polled"]
    pub struct ResumeOnError<S, F, R> {
        #[pin]
        input: Fused<S>,
        f: Option<F>,
        #[pin]
        fallback: Fused<R>,
    }
}

impl<S, F, R> ResumeOnError<S, F, R> {
    pub(crate) fn new(input: S, f: F) -> Self {
        Self {
            input: Fused::new(input),
            f: Some(f),
            fallback: Fused::ended(),
        }
    }
}

impl<S, F, R, T, E> Stream for ResumeOnError<S, F, R>
where
    S: Stream<Item = Result<T, E>>,
    F: FnOnce(E) -> R,
    R: Stream<Item = Result<T, E>>,
{
    type Item = Result<T, E>;

    #[inline]
    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let mut this = self.project();
        match ready!(this.input.as_mut().poll_next(cx)) {
            Some(Ok(value)) => return Poll::Ready(Some(Ok(value))),
            Some(Err(error)) => {
                // Dropped first, as the fallback may need a connection or a permit that it holds.
                this.input.close();
                if let Some(f) = this.f.take() {
                    this.fallback.set(Fused::new(f(error)));
                }
            }
            None => {}
        }
        this.fallback.poll_next(cx)
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        match self.input.hint_plus(0) {
            (_, Some(0)) => self.fallback.hint_plus(0),
            // Any item may be an error, and a fallback may be of any length.
            _ => (0, None),
        }
    }
}

impl<S, F, R> FusedStream for ResumeOnError<S, F, R>
where
    Self: Stream,
{
    fn is_terminated(&self) -> bool {
        self.input.has_ended() && self.fallback.has_ended()
    }
}

opaque_debug!(ResumeOnError<S, F, R>);
