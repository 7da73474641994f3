//! Stops waiting for one future when another ends.

use std::future::poll_fn;
use std::pin::pin;
use std::task::Poll;

/// The output of `future`, unless `stop` comes first. `future` is polled at least once.
pub(super) async fn unless<F: Future>(stop: impl Future, future: F) -> Option<F::Output> {
    let (mut stop, mut future) = (pin!(stop), pin!(future));
    poll_fn(|cx| match future.as_mut().poll(cx) {
        Poll::Ready(output) => Poll::Ready(Some(output)),
        Poll::Pending => stop.as_mut().poll(cx).map(|_| None),
    })
    .await
}
