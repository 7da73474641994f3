//! A child's work, wrapped so that it reports to its scope. Forks and spawns share it.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context as PollContext, Poll, ready};

use pin_project_lite::pin_project;

use super::Outcome;
use super::child::{Delivery, Post};
use super::rule::Policy;
use super::seat::Seat;
use super::status::{Ends, Judge};
use crate::context::Context;
use crate::error::Panic;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Forked,
    Spawned,
}

pin_project! {
    #[project = Parts]
    pub(super) struct Member<F, P, E, V> {
        #[pin]
        future: Option<F>,
        context: Context,
        judge: Arc<Judge<P, E>>,
        post: Arc<Post<V>>,
        // What the post gets if the work gives no value.
        fallback: fn() -> Option<V>,
        ordinal: usize,
        kind: Kind,
        is_started: bool,
        can_be_woken: bool,
        // Only in a limited scope. Declared last, so that the slot is freed after all else.
        seat: Option<Box<Seat>>,
    }

    impl<F, P, E, V> PinnedDrop for Member<F, P, E, V> {
        fn drop(this: Pin<&mut Self>) {
            let mut this = this.project();
            if this.future.is_some() {
                this.abandon();
            }
            let status = &this.judge.status;
            if let Some(seat) = this.seat {
                seat.recall(status.limiter());
            }
            if *this.kind == Kind::Spawned {
                status.remove_spawned();
            }
        }
    }
}

impl<F, P, E, V> Member<F, P, E, V> {
    #[inline]
    pub(super) fn new<T>(future: F, judge: &Arc<Judge<P, E>>, kind: Kind) -> (Self, Arc<Post<V>>)
    where
        P: Policy<T, Value = V>,
    {
        let status = &judge.status;
        let post = Post::new();
        let seat = status.is_limited.then(|| match kind {
            Kind::Forked => Box::new(Seat::queued(status.limiter())),
            Kind::Spawned => Box::default(),
        });
        let member = Self {
            future: Some(future),
            context: Context::within(status.bounds.as_ref()),
            judge: judge.clone(),
            post: post.clone(),
            fallback: P::fallback,
            ordinal: judge.enrol(),
            kind,
            is_started: false,
            // A spawned child is cancelled through its task.
            can_be_woken: kind == Kind::Spawned,
            seat,
        };
        (member, post)
    }
}

impl<F, T, P, E, V> Future for Member<F, P, E, V>
where
    F: Future<Output = Result<T, E>>,
    P: Policy<T, Value = V>,
{
    type Output = ();

    fn poll(self: Pin<&mut Self>, cx: &mut PollContext<'_>) -> Poll<()> {
        let mut this = self.project();
        if this.is_unwanted() {
            return Poll::Ready(());
        }
        let Poll::Ready(result) = this.poll_work(cx) else {
            if !std::mem::replace(this.can_be_woken, true) {
                this.post.set_runner(cx.waker());
                if this.post.is_cancelled() {
                    return Poll::Ready(());
                }
            }
            return Poll::Pending;
        };
        let (outcome, value) = match result {
            Ok(Ok(value)) => {
                let (gathered, value) = P::route(value);
                (gathered.map(Outcome::Ok), Some(value))
            }
            Ok(Err(error)) => (Some(Outcome::Err(error)), None),
            Err(panic) => (Some(Outcome::Panicked(panic)), None),
        };
        if let Some(outcome) = outcome {
            this.judge.report(*this.ordinal, outcome);
        }
        this.finish(value);
        Poll::Ready(())
    }
}

impl<F: Future, P, E, V> Parts<'_, F, P, E, V> {
    #[inline]
    fn poll_work(&mut self, cx: &mut PollContext<'_>) -> Poll<Result<F::Output, Panic>> {
        let status = &self.judge.status;
        if let Some(seat) = self.seat {
            ready!(seat.poll_seated(status.limiter(), cx));
            // The slot may come from a sibling that has failed since the last look.
            if !*self.is_started && status.is_stopping() {
                cx.waker().wake_by_ref();
                return Poll::Pending;
            }
        }
        *self.is_started = true;
        let future = self.future.as_mut().as_pin_mut().expect("not finished");
        let poll = || match Panic::catch(|| self.context.enter(|| future.poll(cx))) {
            Ok(polled) => polled.map(Ok),
            Err(panic) => Poll::Ready(Err(panic)),
        };
        match self.seat {
            Some(seat) => seat.poll_child(status.id(), status.limiter(), poll),
            None => poll(),
        }
    }
}

impl<F, P, E, V> Parts<'_, F, P, E, V> {
    #[inline]
    fn is_unwanted(&self) -> bool {
        self.post.is_cancelled() || (!*self.is_started && self.judge.status.is_stopping())
    }

    /// Drops the work, and tells the handle.
    #[inline]
    fn finish(&mut self, value: Option<V>) {
        if let Err(panic) = Panic::catch(|| self.context.enter(|| self.future.set(None))) {
            self.judge.report(*self.ordinal, Outcome::Panicked(panic));
        }
        self.post.deliver(match value.or_else(*self.fallback) {
            Some(value) => Delivery::Value(value),
            None => Delivery::Nothing(self.judge.status.clone()),
        });
    }

    #[cold]
    fn abandon(&mut self) {
        let is_wanted = !self.post.is_cancelled() && !self.judge.status.is_stopping();
        // A fork that is still wanted came too late, and its caller is told so.
        let is_lost = is_wanted && *self.kind == Kind::Spawned;
        if is_lost && self.judge.ends != Ends::Never {
            let cause = "a scope's child was dropped because its runtime shut down";
            self.judge.report_panic(Panic::new(Box::new(cause)));
        }
        self.finish(None);
    }
}
