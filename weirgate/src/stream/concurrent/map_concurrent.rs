//! The consumer's side of the concurrent maps: pull the input, feed the lanes, order the results.

use std::collections::VecDeque;
use std::fmt;
use std::pin::Pin;
use std::task::{Context as PollContext, Poll, Waker, ready};

use futures_core::{FusedStream, Stream};
use pin_project_lite::pin_project;
use tokio::task::coop;

use super::exchange::Item;
use super::lanes::Lanes;
use super::order::{AnyOrder, Order};
use crate::budget::yield_now;
use crate::context::Context;
use crate::fan_out::{Shape, Window};
use crate::stream::hint::{Hint, hint_plus};
use crate::task::yield_to_others;

/// The most items pulled in one poll.
const PULLED_AT_ONCE: usize = 1024;

type PollNext<M, R> = fn(Pin<&mut M>, &mut PollContext<'_>) -> Poll<Option<R>>;

pin_project! {
    /// The stream of [`map_concurrent`](crate::FlowExt::map_concurrent) and
    /// [`map_per_key`](crate::FlowExt::map_per_key).
    #[project = Parts]
    #[must_use = "streams do nothing unless polled, and dropping this one cancels its items"]
    pub struct MapConcurrent<S, F, T, R, O = AnyOrder, Tag = usize> {
        // `None` once it has ended.
        #[pin]
        input: Option<S>,
        f: F,
        order: O,
        // Items that waited for another, and may start now.
        released: VecDeque<Item<Tag, T>>,
        lanes: Lanes<Tag, T, R>,
        window: Window<R>,
        has_yielded: bool,
        // A refill was cut short, and the task yields before the next.
        must_yield: bool,
        // Pointers, so that `Stream` needs no bounds, as in `Owned`.
        exchange: PollNext<MapConcurrent<S, F, T, R, O, Tag>, R>,
        hint: Hint<S>,
    }
}

impl<S, F, O, Tag, T, R> MapConcurrent<S, F, T, R, O, Tag> {
    #[track_caller]
    pub(crate) fn new<Fut>(input: S, limit: usize, order: O, f: F) -> Self
    where
        S: Stream<Item = T>,
        F: FnOnce(T) -> Fut + Clone + Send + 'static,
        Fut: Future<Output = R> + Send + 'static,
        O: Order<T, Tag = Tag>,
        Tag: Send + 'static,
        T: Send + 'static,
        R: Send + 'static,
    {
        Self {
            input: Some(input),
            f,
            order,
            released: VecDeque::new(),
            lanes: Lanes::new(),
            window: Window::new(Shape::new(limit)),
            has_yielded: false,
            must_yield: false,
            exchange: |map, cx| map.project().exchange(cx),
            hint: hint_plus,
        }
    }

    /// Hands each result on as soon as it is there.
    pub fn unordered(mut self) -> Self {
        self.window.give_up_order();
        self
    }

    /// Bounds the items that are taken from the input and not yet handed on.
    ///
    /// The window is how far the others may run ahead of one slow item. It is 16 times the limit by
    /// default.
    ///
    /// # Panics
    ///
    /// If `window` is 0.
    #[track_caller]
    pub fn window(mut self, window: usize) -> Self {
        self.window.shape.set_window(window);
        self
    }
}

impl<S, F, O, Tag, T, R> Stream for MapConcurrent<S, F, T, R, O, Tag> {
    type Item = R;

    #[inline]
    fn poll_next(self: Pin<&mut Self>, cx: &mut PollContext<'_>) -> Poll<Option<R>> {
        // Paid for only afterwards, so that maps can chain deeper than a task has budget.
        drop(ready!(coop::poll_proceed(cx)));
        let result = ready!((self.exchange)(self, cx));
        _ = coop::poll_proceed(cx).map(|budget| budget.made_progress());
        Poll::Ready(result)
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.hint)(self.input.as_ref(), self.window.len())
    }
}

impl<S, F, Fut, O, Tag, T, R> Parts<'_, S, F, T, R, O, Tag>
where
    S: Stream<Item = T>,
    F: FnOnce(T) -> Fut + Clone + Send + 'static,
    Fut: Future<Output = R> + Send + 'static,
    O: Order<T, Tag = Tag>,
    Tag: Send + 'static,
    T: Send + 'static,
    R: Send + 'static,
{
    fn exchange(&mut self, cx: &mut PollContext<'_>) -> Poll<Option<R>> {
        if self.lanes.in_flight() > 0 {
            self.receive(None);
        }
        loop {
            if std::mem::take(self.must_yield) {
                return yield_now(cx);
            }
            let result = self.window.take();
            self.refill(cx);
            if self.input.is_none() && self.lanes.in_flight() == 0 && self.released.is_empty() {
                if result.is_none() {
                    ready!(self.lanes.poll_gone(cx.waker()));
                }
                return Poll::Ready(result);
            }
            if result.is_some() {
                *self.has_yielded = false;
                return Poll::Ready(result);
            }
            if self.lanes.in_flight() == 0 {
                return Poll::Pending;
            }
            if self.lanes.in_flight() > 1 && !std::mem::replace(self.has_yielded, true) {
                // Going to the back of the run queue lets all the lanes report before the next look.
                return yield_to_others(cx);
            }
            if self.receive(Some(cx.waker())) == 0 {
                return Poll::Pending;
            }
        }
    }

    fn receive(&mut self, consumer: Option<&Waker>) -> usize {
        let results = self.lanes.receive(consumer);
        let count = results.len();
        for (tag, result) in results {
            let (number, successor) = self.order.depart(tag);
            self.window.store(number, result);
            self.released.extend(successor);
        }
        count
    }

    fn refill(&mut self, cx: &mut PollContext<'_>) {
        let limit = self.window.shape.limit;
        let (mut pulled, mut is_input_idle) = (0, false);
        while self.window.takeable() < limit && self.lanes.in_flight() < limit {
            if let Some(item) = self.released.pop_front() {
                self.lanes.start(item, self.f);
                continue;
            }
            let input = self.input.as_mut().as_pin_mut();
            let Some(input) = input.filter(|_| self.window.has_room()) else {
                break;
            };
            if pulled == PULLED_AT_ONCE {
                *self.must_yield = true;
                cx.waker().wake_by_ref();
                break;
            }
            pulled += 1;
            match input.poll_next(cx) {
                Poll::Ready(Some(input)) => {
                    let (tag, context) = (self.window.admit(), Context::current());
                    let item = Item {
                        tag,
                        input,
                        context,
                    };
                    if let Some(item) = self.order.arrive(item) {
                        self.lanes.start(item, self.f);
                    }
                }
                Poll::Ready(None) => self.input.set(None),
                Poll::Pending => {
                    is_input_idle = coop::has_budget_remaining();
                    break;
                }
            }
        }
        let is_done = self.input.is_none() && self.window.len() == self.window.takeable();
        if is_input_idle || is_done {
            self.lanes.dismiss_free();
        }
    }
}

impl<S, F, T, R, O, Tag> FusedStream for MapConcurrent<S, F, T, R, O, Tag> {
    fn is_terminated(&self) -> bool {
        self.input.is_none() && self.window.len() == 0 && self.lanes.are_gone()
    }
}

impl<S, F, T, R, O, Tag> fmt::Debug for MapConcurrent<S, F, T, R, O, Tag> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("MapConcurrent")
            .field(&self.window.shape)
            .finish()
    }
}
