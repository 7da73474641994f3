//! Feeding a subject from a stream.

use std::future::poll_fn;
use std::pin::pin;
use std::task::Poll;

use futures_core::Stream;

use super::Subject;

/// Waits for one reader, then emits the values that `split` finds in `input` until either ends.
pub(crate) async fn share<S: Stream, T, E>(
    input: S,
    subject: Subject<T, E>,
    split: impl Fn(S::Item) -> Result<T, E>,
) {
    if !subject.wait_for_subscribers(1).await {
        return;
    }
    let mut input = pin!(input);
    let mut completion = pin!(subject.wait_for(|_| false));
    loop {
        let next = poll_fn(|cx| match input.as_mut().poll_next(cx) {
            Poll::Pending => completion.as_mut().poll(cx).map(|_| None),
            next => next,
        });
        let value = match next.await.map(&split) {
            Some(Ok(value)) => value,
            Some(Err(error)) => {
                subject.fail(error);
                return;
            }
            None => break,
        };
        if subject.emit(value).await.is_err() {
            return;
        }
    }
    subject.complete();
}
