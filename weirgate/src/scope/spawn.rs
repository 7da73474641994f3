//! A child that runs on a task of its own.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use pin_project_lite::pin_project;

use super::collector::{Collector, Ends};
use super::member::Member;
use super::rule::Policy;
use crate::error::Panic;
use crate::owner::is_current_stopped;

pin_project! {
    pub(super) struct Spawned<F, P, E> {
        #[pin]
        pub(super) member: Member<F>,
        pub(super) collector: Arc<Collector<P, E>>,
    }

    impl<F, P, E> PinnedDrop for Spawned<F, P, E> {
        fn drop(this: Pin<&mut Self>) {
            let this = this.project();
            if this.member.has_ended() {
                return;
            }
            let is_wanted = !is_current_stopped() && !this.collector.status().is_stopping();
            // A spawn outside a runtime panics by itself.
            if is_wanted && !std::thread::panicking() && this.collector.ends != Ends::Never {
                let cause = "a scope's child was dropped because its runtime shut down";
                this.collector.report_panic(Panic::new(Box::new(cause)));
            }
            this.member.end(this.collector);
        }
    }
}

impl<F, T, P, E> Future for Spawned<F, P, E>
where
    F: Future<Output = Result<T, E>>,
    P: Policy<T>,
{
    type Output = Option<P::Value>;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let mut this = self.project();
        let value = ready!(this.member.as_mut().poll(this.collector, cx));
        this.member.end(this.collector);
        Poll::Ready(value)
    }
}
