//! How running work learns that it should end.

use std::future::poll_fn;
use std::task::Poll;

use super::cancellation::{Cancellation, Listener};
use super::current::with;

/// Whether this work has been asked to wind up. See [`cancelled`].
#[inline]
pub fn is_cancelled() -> bool {
    with(|ambient| {
        ambient
            .cancellation
            .as_ref()
            .is_some_and(Cancellation::is_cancelled)
    })
}

/// Resolves when this work is asked to wind up, and never if nothing can ask.
///
/// The request comes from a scope whose [`grace`](crate::Scoped::grace) has begun, from the
/// [`shutdown`](crate::TaskGroup::shutdown) of a task group, or, in a [`Pool`](crate::Pool) job,
/// from a caller that has stopped waiting. Other cancelled work gets no notice: it is dropped.
///
/// ```
/// use std::time::Duration;
/// use weirgate::{TaskGroup, context};
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() {
/// let group = TaskGroup::new();
/// let flusher = group.spawn(async {
///     context::cancelled().await;
///     "flushed"
/// });
/// group.shutdown(Duration::from_secs(5)).await;
/// assert_eq!(flusher.await, Ok("flushed"));
/// # }
/// ```
pub async fn cancelled() {
    let mut listener = Listener::default();
    poll_fn(|cx| {
        if let Some(cancellation) = with(|ambient| ambient.cancellation.clone()) {
            listener.listen(cancellation, cx.waker());
        }
        match is_cancelled() {
            true => Poll::Ready(()),
            false => Poll::Pending,
        }
    })
    .await;
    tokio::task::coop::consume_budget().await;
}
