//! Work that runs in its caller's task.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use pin_project_lite::pin_project;

use super::claim::Claim;
use super::shared::Shared;
use super::wait::Wait;
use crate::error::Rejected;
use crate::owner::Ending;

pin_project! {
    /// The future of [`Limiter::run`](crate::Limiter::run).
    #[must_use = "futures do nothing unless awaited"]
    pub struct Run<'a, F> {
        // Declared first, so that the work is dropped before its slot is freed.
        #[pin]
        future: Option<F>,
        claim: Claim<&'a Shared>,
        #[pin]
        wait: Wait,
    }
}

impl<'a, F: Future> Run<'a, F> {
    #[inline]
    pub(super) fn new(claim: Claim<&'a Shared>, future: F) -> Self {
        Self {
            future: Some(future),
            claim,
            wait: Wait::default(),
        }
    }

    #[inline]
    fn poll_counted(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        ending_of: impl FnOnce(&F::Output) -> Ending,
    ) -> Poll<Result<F::Output, Rejected>> {
        let mut this = self.project();
        if this.claim.ending.is_none() {
            ready!(this.wait.poll(this.claim, cx))?;
        }
        let future = this.future.as_mut().as_pin_mut();
        let future = future.expect("`Run` polled after it ended");

        // This ending stands only if the poll unwinds.
        this.claim.ending = Some(Ending::Panicked);
        let Poll::Ready(output) = this.claim.poll_work(cx, |cx| future.poll(cx)) else {
            this.claim.ending = Some(Ending::Aborted);
            return Poll::Pending;
        };
        this.future.set(None);
        this.claim.ending = Some(ending_of(&output));
        this.claim.release();
        Poll::Ready(Ok(output))
    }
}

impl<F: Future> Future for Run<'_, F> {
    type Output = Result<F::Output, Rejected>;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        self.poll_counted(cx, |_| Ending::Completed)
    }
}

opaque_debug!(Run<'a, F>);

pin_project! {
    /// The future of [`Limiter::try_run`](crate::Limiter::try_run).
    #[must_use = "futures do nothing unless awaited"]
    pub struct TryRun<'a, F> {
        #[pin]
        run: Run<'a, F>,
    }
}

impl<'a, F> TryRun<'a, F> {
    #[inline]
    pub(super) fn new(run: Run<'a, F>) -> Self {
        Self { run }
    }
}

impl<F: Future<Output = Result<T, E>>, T, E> Future for TryRun<'_, F> {
    type Output = Result<Result<T, E>, Rejected>;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        self.project().run.poll_counted(cx, |output| match output {
            Ok(_) => Ending::Completed,
            Err(_) => Ending::Failed,
        })
    }
}

opaque_debug!(TryRun<'a, F>);
