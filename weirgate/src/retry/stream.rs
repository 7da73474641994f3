//! A stream that is opened again after it fails.

use std::future::Pending;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use futures_core::{FusedStream, Stream};
use pin_project_lite::pin_project;

use super::attempts::{AnyError, Pause, PollFn, Retry};
use super::nesting::Marks;
use crate::delays::Delays;

/// Gives the items of the stream that `open` makes, and opens a new one after an `Err`.
///
/// The first is opened at the first poll. One that fails is dropped before the delay, and one that
/// ends without an error ends the output. Nothing is skipped or replayed: it is for `open` to resume
/// at the right place.
///
/// An `Ok` item goes back to the first of the delays, so they bound the failures in a row. (Of delays
/// that have been used, the first 1,024 are kept for that.) It also earns for the budget as a first
/// try does. The stream keeps a clone of the budget, so it can be spawned or shared.
///
/// ```
/// use std::time::Duration;
/// use futures::{StreamExt, stream};
/// use weirgate::{Retry, RetryBudget, retry_stream};
///
/// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
/// let mut connections = [vec![Ok(1), Err("reset")], vec![Err("refused")], vec![Ok(2)]].into_iter();
/// let connect = || stream::iter(connections.next().unwrap());
///
/// let budget = RetryBudget::new(0.1, 10);
/// let prices = retry_stream(Retry::new([50, 200].map(Duration::from_millis), &budget), connect);
/// assert_eq!(prices.collect::<Vec<_>>().await, [Ok(1), Ok(2)]);
/// # }
/// ```
///
/// # Errors
///
/// An error is given, and ends the stream, only if the delays or the budget are used up, or
/// [`when`](RetryStream::when), [`before`](Retry::before) or [`until`](Retry::until) rules out a retry.
///
/// # Cancel safety
///
/// Dropping a `next()` loses no item and restarts no delay.
#[doc(alias("retry", "retryWhen", "retryBackoff", "RestartSource", "reconnect"))]
pub fn retry_stream<I, U, F, S, T, E>(
    retry: Retry<'_, I, U>,
    open: F,
) -> RetryStream<I, F, S, AnyError<E>, T, E, U>
where
    I: Iterator<Item = Duration>,
    U: Future,
    F: FnMut() -> S,
    S: Stream<Item = Result<T, E>>,
{
    RetryStream {
        retry: retry.into_resettable(),
        open: Some(open),
        is_transient: |_| true,
        stream: None,
        marks: Marks::default(),
        pause: None,
        poll: RetryStream::poll_tries,
    }
}

pin_project! {
    /// The stream of [`retry_stream`].
    #[must_use = "streams do nothing unless polled"]
    pub struct RetryStream<I, F, S, P, T, E, U = Pending<()>> {
        #[pin]
        retry: Retry<'static, Delays<I>, U>,
        // `None` once the output has ended.
        open: Option<F>,
        is_transient: P,
        #[pin]
        stream: Option<S>,
        // A try lasts until its first item.
        marks: Marks,
        pause: Option<Pause<E>>,
        // So that `Stream` needs no bounds, which the compiler cannot prove in a check for `Send`.
        poll: PollFn<RetryStream<I, F, S, P, T, E, U>, Option<Result<T, E>>>,
    }
}

impl<I, F, S, P, T, E, U> RetryStream<I, F, S, P, T, E, U>
where
    I: Iterator<Item = Duration>,
    F: FnMut() -> S,
    S: Stream<Item = Result<T, E>>,
    P: FnMut(&E) -> bool,
    U: Future,
{
    /// Retries only the errors for which `is_transient` is true. The default is all of them.
    ///
    /// It sees every error, so it is also the place to log those that are retried.
    pub fn when<Q: FnMut(&E) -> bool>(self, is_transient: Q) -> RetryStream<I, F, S, Q, T, E, U> {
        RetryStream {
            retry: self.retry,
            open: self.open,
            is_transient,
            stream: self.stream,
            marks: self.marks,
            pause: self.pause,
            poll: RetryStream::poll_tries,
        }
    }

    fn poll_tries(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Result<T, E>>> {
        let mut this = self.project();
        let Some(open) = this.open else {
            return Poll::Ready(None);
        };
        let last = loop {
            if this.stream.is_none() {
                match ready!(this.retry.as_mut().poll_next_try(this.pause, cx)) {
                    Ok(marks) => *this.marks = marks,
                    Err(error) => break Some(Err(error)),
                }
                this.marks.enter(|| this.stream.set(Some(open())));
            }
            let stream = this.stream.as_mut().as_pin_mut().expect("set above");
            let item = ready!(this.marks.enter(|| stream.poll_next(cx)));
            *this.marks = Marks::default();
            if let Some(Ok(_)) = item {
                this.retry.count_success();
                return Poll::Ready(item);
            }
            this.stream.set(None);
            match item {
                Some(Err(error)) if (this.is_transient)(&error) => {
                    match this.retry.as_mut().pause(error, None, cx) {
                        Ok(pause) => *this.pause = Some(pause),
                        Err(error) => break Some(Err(error)),
                    }
                }
                last => break last,
            }
        };
        *this.open = None;
        Poll::Ready(last)
    }
}

impl<I, F, S, P, T, E, U> Stream for RetryStream<I, F, S, P, T, E, U> {
    type Item = Result<T, E>;

    #[inline]
    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        (self.poll)(self, cx)
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (0, self.open.is_none().then_some(0))
    }
}

impl<I, F, S, P, T, E, U> FusedStream for RetryStream<I, F, S, P, T, E, U> {
    fn is_terminated(&self) -> bool {
        self.open.is_none()
    }
}

opaque_debug!(RetryStream<I, F, S, P, T, E, U>);
