//! Plain operators over a stream that can fail.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use futures_core::{FusedStream, Stream};
use pin_project_lite::pin_project;
use tokio::sync::oneshot;

use super::common::fused::Fused;

pin_project! {
    /// The stream of [`on_ok`](crate::FlowExt::on_ok).
    #[derive(Debug)]
    #[must_use = "streams do nothing unless polled"]
    pub struct OnOk<R, E> {
        #[pin]
        outputs: Fused<R>,
        // A channel, as the operators may have moved the values to another task.
        error: Option<oneshot::Receiver<E>>,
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
            error: Some(receiver),
        }
    }
}

impl<R: Stream, E> Stream for OnOk<R, E> {
    type Item = Result<R::Item, E>;

    #[inline]
    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let this = self.project();
        Poll::Ready(match ready!(this.outputs.poll_next(cx)) {
            Some(output) => Some(Ok(output)),
            None => this
                .error
                .take()
                .and_then(|mut error| error.try_recv().ok())
                .map(Err),
        })
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        let (least, _) = self.outputs.hint_plus(0);
        let (_, most) = self.outputs.hint_plus(usize::from(self.error.is_some()));
        (least, most)
    }
}

impl<R, E> FusedStream for OnOk<R, E>
where
    Self: Stream,
{
    fn is_terminated(&self) -> bool {
        self.outputs.has_ended()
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
