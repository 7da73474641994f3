//! Two outcomes at once.

use std::future::poll_fn;
use std::pin::pin;
use std::task::Poll;

use crate::error::TaskError;

/// Both values, or the first error in time.
pub(super) async fn try_join<A, B>(
    a: impl Future<Output = Result<A, TaskError>>,
    b: impl Future<Output = Result<B, TaskError>>,
) -> Result<(A, B), TaskError> {
    let (mut a, mut b) = (pin!(a), pin!(b));
    let (mut first, mut second) = (None, None);
    poll_fn(|cx| {
        if first.is_none()
            && let Poll::Ready(value) = a.as_mut().poll(cx)?
        {
            first = Some(value);
        }
        if second.is_none()
            && let Poll::Ready(value) = b.as_mut().poll(cx)?
        {
            second = Some(value);
        }
        if first.is_none() || second.is_none() {
            return Poll::Pending;
        }
        Poll::Ready(Ok(first.take().zip(second.take()).expect("both are there")))
    })
    .await
}
