//! The future of one request.

use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll};

/// The future of an [`Overload`](crate::Overload).
///
/// # Cancel safety
///
/// It joins the queue when first polled. Dropping it frees its place or its slot at once, unless
/// its handler has started under [`run_to_end`](crate::OverloadLayer::run_to_end).
#[must_use = "futures do nothing unless awaited"]
pub struct OverloadFuture<T>(pub(super) Pin<Box<dyn Future<Output = T> + Send>>);

impl<T> Future for OverloadFuture<T> {
    type Output = T;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<T> {
        self.0.as_mut().poll(cx)
    }
}

impl<T> fmt::Debug for OverloadFuture<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("OverloadFuture").finish_non_exhaustive()
    }
}
