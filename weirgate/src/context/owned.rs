//! A future that ends only when the work it cancelled has been dropped.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use pin_project_lite::pin_project;

use super::Owner;

/// Runs `future` and drops it, then waits for the work that this cancelled.
#[inline]
pub(crate) fn owned<F: Future>(future: F) -> Owned<F, F::Output> {
    Owned {
        future: Some(future),
        output: None,
        owner: Owner::default(),
    }
}

pin_project! {
    pub(crate) struct Owned<F, T> {
        #[pin]
        future: Option<F>,
        output: Option<T>,
        owner: Owner,
    }
}

impl<F: Future<Output = T>, T> Future for Owned<F, T> {
    type Output = T;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<T> {
        let mut this = self.project();
        if this.future.is_some() {
            let output = ready!(this.owner.enter(|| {
                let future = this.future.as_mut().as_pin_mut().expect("checked above");
                let output = ready!(future.poll(cx));
                this.future.set(None);
                Poll::Ready(output)
            }));
            if this.owner.is_untouched() {
                return Poll::Ready(output);
            }
            *this.output = Some(output);
        }
        ready!(this.owner.poll_settled(cx));
        Poll::Ready(this.output.take().expect("future polled after it ended"))
    }
}
