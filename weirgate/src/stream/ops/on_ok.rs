//! Plain operators over a stream that can fail.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use futures_core::{FusedStream, Stream};
use pin_project_lite::pin_project;
use tokio::sync::oneshot::{self, error::TryRecvError};

use super::common::fused::Fused;
use super::common::read_budget::ReadBudget;
use crate::owner::Owner;

/// What the operators hold cannot be told from an endless stream, so this is generous.
const MAX_OUTPUTS_AFTER_ERROR: u16 = 1024;

pin_project! {
    /// The stream of [`on_ok`](crate::FlowExt::on_ok).
    #[derive(Debug)]
    #[must_use = "streams do nothing unless polled"]
    pub struct OnOk<R, E> {
        #[pin]
        outputs: Fused<R>,
        // A channel, as the operators may have moved the values to another task.
        receiver: Option<oneshot::Receiver<E>>,
        error: Option<E>,
        drains: bool,
        outputs_after_error: u16,
        read_budget: ReadBudget,
        // Of the tasks that dropping the operators cancels.
        owner: Owner,
    }
}

impl<R, E> OnOk<R, E> {
    pub(crate) fn new<S>(input: S, operators: impl FnOnce(OkValues<S, E>) -> R) -> Self {
        let (sender, receiver) = oneshot::channel();
        let values = OkValues {
            input: Fused::new(input),
            error: Some(sender),
        };
        Self {
            outputs: Fused::new(operators(values)),
            receiver: Some(receiver),
            error: None,
            drains: false,
            outputs_after_error: 0,
            read_budget: ReadBudget::default(),
            owner: Owner::new(),
        }
    }

    /// Gives the error only once the operators have ended, so that no output is lost.
    ///
    /// Use it when they have work in progress, such as [`map_concurrent`](crate::FlowExt::map_concurrent)
    /// or a write in `then`, or when they read on another task, as `prefetch` does.
    /// An operator that outlives its input, such as `combine_latest` with a clock, then holds the
    /// error back for ever.
    ///
    /// ```
    /// use futures::{StreamExt, stream};
    /// use weirgate::FlowExt;
    ///
    /// # #[tokio::main(flavor = "current_thread")] async fn main() {
    /// let rows = stream::iter([Ok(1), Ok(2), Err("lost")]);
    /// let saved = rows.on_ok(|rows| rows.map_concurrent(8, async |row| row * 10)).drain();
    /// assert_eq!(saved.collect::<Vec<_>>().await, [Ok(10), Ok(20), Err("lost")]);
    /// # }
    /// ```
    #[doc(alias = "delayError")]
    pub fn drain(mut self) -> Self {
        self.drains = true;
        self
    }

    /// Whether the input has failed. It registers no waker.
    #[inline]
    fn has_failed(self: Pin<&mut Self>) -> bool {
        let this = self.project();
        if let Some(receiver) = this.receiver {
            match receiver.try_recv() {
                Err(TryRecvError::Empty) => return false,
                received => (*this.receiver, *this.error) = (None, received.ok()),
            }
        }
        this.error.is_some()
    }

    /// Ready if the input has failed.
    fn poll_failure(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        let this = self.project();
        if let Some(receiver) = this.receiver {
            *this.error = ready!(Pin::new(receiver).poll(cx)).ok();
            *this.receiver = None;
        }
        match this.error {
            Some(_) => Poll::Ready(()),
            None => Poll::Pending,
        }
    }

    /// Drops the operators, and gives the error, if there is one, once their work is dropped too.
    fn poll_finish(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<E>> {
        self.as_mut().has_failed();
        let this = self.project();
        this.owner.enter(|| this.outputs.close());
        *this.receiver = None;
        ready!(this.owner.poll_empty(cx.waker()));
        Poll::Ready(this.error.take())
    }
}

impl<R: Stream, E> OnOk<R, E> {
    /// The next output that the operators have ready after the error, if any.
    #[cold]
    fn poll_flush(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<R::Item>> {
        let mut this = self.project();
        let mut output = None;
        if *this.outputs_after_error < MAX_OUTPUTS_AFTER_ERROR {
            // Operators that only ran out of Tokio's budget are polled again.
            ready!(this.read_budget.poll(cx, |cx| {
                output = ready!(this.outputs.as_mut().poll_next(cx));
                Poll::Ready(false)
            }));
            *this.outputs_after_error += 1;
        }
        Poll::Ready(output)
    }
}

impl<R: Stream, E> Stream for OnOk<R, E> {
    type Item = Result<R::Item, E>;

    #[inline]
    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let output = if !self.drains && self.as_mut().has_failed() {
            ready!(self.as_mut().poll_flush(cx))
        } else {
            match self.as_mut().project().outputs.poll_next(cx) {
                Poll::Ready(output) => output,
                Poll::Pending if self.drains => return Poll::Pending,
                Poll::Pending => {
                    ready!(self.as_mut().poll_failure(cx));
                    // Another task may have made more outputs just before it met the error.
                    ready!(self.as_mut().poll_flush(cx))
                }
            }
        };
        match output {
            Some(output) => Poll::Ready(Some(Ok(output))),
            None => self.poll_finish(cx).map(|error| error.map(Err)),
        }
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        let may_fail = self.receiver.is_some() || self.error.is_some();
        let (least, _) = self.outputs.hint_plus(0);
        let (_, most) = self.outputs.hint_plus(may_fail.into());
        (if self.drains { least } else { 0 }, most)
    }
}

impl<R, E> FusedStream for OnOk<R, E>
where
    Self: Stream,
{
    fn is_terminated(&self) -> bool {
        self.outputs.has_ended() && self.error.is_none()
    }
}

pin_project! {
    /// The values before the first error, as [`on_ok`](crate::FlowExt::on_ok) hands them to its closure.
    #[derive(Debug)]
    #[must_use = "streams do nothing unless polled"]
    pub struct OkValues<S, E> {
        #[pin]
        input: Fused<S>,
        error: Option<oneshot::Sender<E>>,
    }
}

impl<S: Stream<Item = Result<T, E>>, T, E> Stream for OkValues<S, E> {
    type Item = T;

    #[inline]
    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let mut this = self.project();
        Poll::Ready(match ready!(this.input.as_mut().poll_next(cx)) {
            Some(Ok(value)) => Some(value),
            Some(Err(error)) => {
                if let Some(sender) = this.error.take() {
                    // This fails only if the outer stream has ended or been dropped.
                    _ = sender.send(error);
                }
                this.input.close();
                None
            }
            None => None,
        })
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (0, self.input.hint_plus(0).1)
    }
}

impl<S, E> FusedStream for OkValues<S, E>
where
    Self: Stream,
{
    fn is_terminated(&self) -> bool {
        self.input.has_ended()
    }
}
