//! A task of a concurrent map, which runs item after item.
//!
//! It sleeps between items, so each starts in a poll of its own, as it would on a new task.

use std::mem;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context as PollContext, Poll, ready};

use pin_project_lite::pin_project;

use super::exchange::{Inbox, Outbox};
use crate::context::Context;
use crate::error::Panic;
use crate::sync::{Mutex, wake};

pin_project! {
    #[project = Parts]
    pub(super) struct Lane<Tag, T, R, F, Fut> {
        number: usize,
        inbox: Arc<Mutex<Inbox<Tag, T>>>,
        outbox: Arc<Mutex<Outbox<Tag, R>>>,
        f: F,
        #[pin]
        future: Option<Fut>,
        // Set while it has an item.
        tag: Option<Tag>,
        context: Context,
    }

    impl<Tag, T, R, F, Fut> PinnedDrop for Lane<Tag, T, R, F, Fut> {
        fn drop(this: Pin<&mut Self>) {
            let mut this = this.project();
            let mut inbox = this.inbox.lock();
            inbox.is_closed = true;
            let (unstarted, _waker) = (inbox.item.take(), inbox.lane.take());
            drop(inbox);
            if this.tag.is_some() || unstarted.is_some() {
                this.fail(None);
                this.context.enter(|| this.future.set(None));
            }
        }
    }
}

impl<Tag, T, R, F, Fut> Lane<Tag, T, R, F, Fut> {
    pub(super) fn new(
        number: usize,
        inbox: Arc<Mutex<Inbox<Tag, T>>>,
        outbox: Arc<Mutex<Outbox<Tag, R>>>,
        f: F,
    ) -> Self {
        Self {
            number,
            inbox,
            outbox,
            f,
            future: None,
            tag: None,
            context: Context::NONE,
        }
    }
}

impl<Tag, T, R, F, Fut> Future for Lane<Tag, T, R, F, Fut>
where
    F: FnOnce(T) -> Fut + Clone,
    Fut: Future<Output = R>,
{
    type Output = ();

    fn poll(self: Pin<&mut Self>, cx: &mut PollContext<'_>) -> Poll<()> {
        let mut this = self.project();
        Panic::catch(|| this.run(cx)).unwrap_or_else(|panic| {
            this.fail(Some(panic));
            Poll::Ready(())
        })
    }
}

impl<Tag, T, R, F, Fut> Parts<'_, Tag, T, R, F, Fut> {
    #[inline]
    fn run(&mut self, cx: &mut PollContext<'_>) -> Poll<()>
    where
        F: FnOnce(T) -> Fut + Clone,
        Fut: Future<Output = R>,
    {
        if self.tag.is_none() {
            let mut inbox = self.inbox.lock();
            inbox.lane.get_or_insert_with(|| cx.waker().clone());
            let Some(item) = inbox.item.take() else {
                return if inbox.is_closed {
                    Poll::Ready(())
                } else {
                    Poll::Pending
                };
            };
            drop(inbox);
            (*self.tag, *self.context) = (Some(item.tag), item.context);
            let future = self.context.enter(|| self.f.clone()(item.input));
            self.future.set(Some(future));
        }
        let result = ready!(self.context.enter(|| {
            let future = self.future.as_mut().as_pin_mut().expect("it has an item");
            let result = ready!(future.poll(cx));
            self.future.set(None);
            Poll::Ready(result)
        }));
        *self.context = Context::NONE;

        let tag = self.tag.take().expect("it has an item");
        let mut outbox = self.outbox.lock();
        outbox.results.push((*self.number, tag, result));
        let consumer = outbox.consumer.take();
        drop(outbox);
        wake(consumer);
        Poll::Pending
    }

    /// Tells the consumer that an item is lost, by a panic or else with its runtime.
    #[cold]
    fn fail(&self, mut panic: Option<Panic>) {
        let mut outbox = self.outbox.lock();
        if !mem::replace(&mut outbox.is_broken, true) {
            outbox.panic = panic.take();
        }
        let consumer = outbox.consumer.take();
        drop(outbox);
        wake(consumer);
        panic.inspect(Panic::log);
    }
}
