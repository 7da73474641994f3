//! A task of a concurrent map, which runs item after item.
//!
//! It sleeps between items, so each starts in a poll of its own, as it would on a new task.

use std::mem;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context as PollContext, Poll, ready};

use pin_project_lite::pin_project;

use super::exchange::{Ended, Inbox, Outbox, Rules, is_after};
use crate::context::Context;
use crate::error::Panic;
use crate::sync::{Mutex, wake};
use crate::task::yield_to_others;
use crate::watch::probe::{self, Need};

pin_project! {
    #[project = Parts]
    pub(super) struct Lane<T, R, F, Fut> {
        number: usize,
        inbox: Arc<Mutex<Inbox<T>>>,
        outbox: Arc<Mutex<Outbox<R>>>,
        f: F,
        #[pin]
        future: Option<Fut>,
        rules: Rules<R>,
        // The number of its item, while it has one.
        running: Option<usize>,
        // The outbox's, when this lane last looked. No later item starts.
        first_error: Option<usize>,
        context: Context,
    }

    impl<T, R, F, Fut> PinnedDrop for Lane<T, R, F, Fut> {
        fn drop(this: Pin<&mut Self>) {
            let mut this = this.project();
            let unstarted = mem::replace(&mut *this.inbox.lock(), Inbox::new(None));
            if this.running.is_some() || unstarted.next().is_some() {
                this.fail(None);
                this.context.enter(|| this.future.set(None));
            }
        }
    }
}

impl<T, R, F, Fut> Lane<T, R, F, Fut> {
    pub(super) fn new(
        number: usize,
        inbox: Arc<Mutex<Inbox<T>>>,
        outbox: Arc<Mutex<Outbox<R>>>,
        rules: Rules<R>,
        f: F,
    ) -> Self {
        Self {
            number,
            inbox,
            outbox,
            f,
            future: None,
            rules,
            running: None,
            first_error: None,
            context: Context::NONE,
        }
    }
}

impl<T, R, F, Fut> Future for Lane<T, R, F, Fut>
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

impl<T, R, F, Fut> Parts<'_, T, R, F, Fut> {
    #[inline]
    fn run(&mut self, cx: &mut PollContext<'_>) -> Poll<()>
    where
        F: FnOnce(T) -> Fut + Clone,
        Fut: Future<Output = R>,
    {
        if self.running.is_none() {
            let mut inbox = self.inbox.lock();
            inbox.lane.get_or_insert_with(|| cx.waker().clone());
            let is_too_late = |first| inbox.next().is_some_and(|it| is_after(it.number, first));
            if self.first_error.is_some_and(is_too_late) {
                return Poll::Pending;
            }
            let Some(item) = inbox.pop() else {
                return if inbox.is_closed {
                    Poll::Ready(())
                } else {
                    Poll::Pending
                };
            };
            drop(inbox);
            (*self.running, *self.context) = (Some(item.number), item.context);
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

        let (lane, number) = (*self.number, self.running.take().expect("it has an item"));
        let is_error = self.rules.is_error(&result);
        let mut outbox = self.outbox.lock();
        outbox.results.push(Ended {
            lane,
            number,
            result,
        });
        if is_error
            && outbox
                .first_error
                .is_none_or(|first| is_after(first, number))
        {
            outbox.first_error = Some(number);
        }
        *self.first_error = outbox.first_error;
        let consumer = outbox.consumer.take();
        drop(outbox);
        wake(consumer);
        probe::note(cx, || [Need::Unknown]);
        if self.rules.queues {
            self.wake_for_next(cx);
        }
        Poll::Pending
    }

    /// The wake for an item that came while another ran has been spent on that one.
    fn wake_for_next(&self, cx: &mut PollContext<'_>) {
        let mut inbox = self.inbox.lock();
        if inbox.next().is_none() && !inbox.is_closed {
            inbox.lane.get_or_insert_with(|| cx.waker().clone());
            return;
        }
        drop(inbox);
        _ = yield_to_others::<()>(cx);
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
