//! A future that ends only when the work it cancelled has been dropped.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use pin_project_lite::pin_project;

use super::current::Owner;
use crate::error::Panic;

/// Runs `future` and drops it, then waits for the work that this cancelled. A panic waits too.
#[track_caller]
#[inline]
pub(crate) fn owned<F: Future<Output = T>, T>(future: F) -> Owned<F, T> {
    Owned {
        future: Some(future),
        poll: F::poll,
        output: None,
        owner: Owner::new(),
    }
}

pin_project! {
    pub(crate) struct Owned<F, T> {
        #[pin]
        future: Option<F>,
        // A pointer, so that `Future` needs no bounds here or in the types that wrap this. The compiler
        // cannot prove them when it asks whether a generic `async fn` that was given one is `Send`.
        poll: fn(Pin<&mut F>, &mut Context<'_>) -> Poll<T>,
        output: Option<Result<T, Panic>>,
        owner: Owner,
    }
}

impl<F, T> Future for Owned<F, T> {
    type Output = T;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<T> {
        let mut this = self.project();
        if this.future.is_some() {
            let polled = Panic::catch(|| {
                this.owner.enter(|| {
                    let future = this.future.as_mut().as_pin_mut().expect("checked above");
                    let output = ready!((this.poll)(future, cx));
                    this.future.set(None);
                    Poll::Ready(output)
                })
            });
            *this.output = Some(match polled {
                Ok(Poll::Pending) => return Poll::Pending,
                Ok(Poll::Ready(output)) if this.owner.poll_empty(cx.waker()).is_ready() => {
                    return Poll::Ready(output);
                }
                Ok(Poll::Ready(output)) => Ok(output),
                Err(panic) => {
                    Panic::contain(|| this.owner.enter(|| this.future.set(None)));
                    Err(panic)
                }
            });
        }
        ready!(this.owner.poll_empty(cx.waker()));
        let output = this.output.take().expect("future polled after it ended");
        Poll::Ready(output.unwrap_or_else(|panic| panic.resume()))
    }
}
