//! How running work learns that it should end.

use std::future::poll_fn;
use std::task::Poll;

use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::current::read;

/// The earliest deadline of the [`timeout`](crate::timeout)s and scopes around this code.
///
/// Pass it on to remote calls, so that they stop when the caller does.
pub fn deadline() -> Option<Instant> {
    read(|ambient| ambient.bounds.deadline())
}

/// Whether this work has been asked to wind up. See [`cancelled`].
pub fn is_cancelled() -> bool {
    let mut is_cancelled = false;
    for_each_signal(|signal| is_cancelled |= signal.is_cancelled());
    is_cancelled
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
    let mut signals = Vec::new();
    let mut waits = Vec::new();
    poll_fn(|cx| {
        // The signals change when the work is detached.
        let mut current = Vec::new();
        for_each_signal(|signal| current.push(CancellationToken::clone(signal)));
        if current != signals {
            let wait = |signal: &CancellationToken| Box::pin(signal.clone().cancelled_owned());
            waits = current.iter().map(wait).collect();
            signals = current;
        }
        for wait in &mut waits {
            if wait.as_mut().poll(cx).is_ready() {
                return Poll::Ready(());
            }
        }
        Poll::Pending
    })
    .await;
    tokio::task::coop::consume_budget().await;
}

fn for_each_signal(mut f: impl FnMut(&CancellationToken)) {
    read(|ambient| {
        ambient.bounds.visit(|bounds| {
            if let Some(signal) = &bounds.signal {
                f(signal);
            }
        });
    });
}
