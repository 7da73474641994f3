//! The consumer's side of the concurrent maps: pull the input, feed the lanes, order the results.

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
use crate::fan_out::{Shape, Weighed, Window};
use crate::sparse::is_sparse;
use crate::stream::hint::{Hint, hint_plus};
use crate::task::yield_to_others;
use crate::watch::probe;

/// The most items pulled in one poll.
const PULLED_AT_ONCE: usize = 1024;

type PollNext<M, R> = fn(Pin<&mut M>, &mut PollContext<'_>) -> Poll<Option<R>>;

pin_project! {
    /// The stream of [`map_concurrent`](crate::FlowExt::map_concurrent) and
    /// [`map_per_key`](crate::FlowExt::map_per_key).
    #[project = Parts]
    #[must_use = "streams do nothing unless polled, and dropping this one cancels its items"]
    pub struct MapConcurrent<S, F, T, R, O = AnyOrder> {
        // `None` once it has ended.
        #[pin]
        input: Option<S>,
        f: F,
        order: O,
        // An item with a new key, taken while all lanes were busy.
        held: Option<Item<T>>,
        lanes: Lanes<T, R>,
        window: Window<R>,
        // The error that ends the stream, while the other items are being dropped.
        last: Option<R>,
        // The most items or lanes since memory was last given back.
        peak: usize,
        has_yielded: bool,
        // A refill was cut short, and the task yields before the next.
        must_yield: bool,
        // Pointers, so that `Stream` needs no bounds, as in `Owned`.
        exchange: PollNext<MapConcurrent<S, F, T, R, O>, R>,
        hint: Hint<S>,
    }
}

impl<S, F, O, T, R> MapConcurrent<S, F, T, R, O> {
    #[track_caller]
    pub(crate) fn new<Fut>(input: S, limit: usize, order: O, f: F) -> Self
    where
        S: Stream<Item = T>,
        F: FnOnce(T) -> Fut + Clone + Send + 'static,
        Fut: Future<Output = R> + Send + 'static,
        O: Order<T>,
        T: Send + 'static,
        R: Send + 'static,
    {
        Self {
            input: Some(input),
            f,
            order,
            held: None,
            lanes: Lanes::new(O::QUEUES),
            window: Window::new(Shape::new(limit)),
            last: None,
            peak: 0,
            has_yielded: false,
            must_yield: false,
            exchange: |map, cx| map.project().exchange(cx),
            hint: hint_plus,
        }
    }

    /// Ends the stream with the first result for which `is_error` is true.
    pub(crate) fn until(mut self, is_error: fn(&R) -> bool) -> Self {
        self.lanes.rules.is_error = Some(is_error);
        self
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

    /// Also bounds the items by their weight, as [`FanOut::window_by`](crate::FanOut::window_by) does.
    ///
    /// # Panics
    ///
    /// If `max` is 0.
    #[track_caller]
    pub fn window_by<W, Fut>(
        mut self,
        max: usize,
        weight: W,
    ) -> MapConcurrent<Weighed<S, W, T>, F, T, R, O>
    where
        W: FnMut(&T) -> usize,
        S: Stream<Item = T>,
        F: FnOnce(T) -> Fut + Clone + Send + 'static,
        Fut: Future<Output = R> + Send + 'static,
        O: Order<T>,
        T: Send + 'static,
        R: Send + 'static,
    {
        MapConcurrent {
            input: self.window.weigh(self.input, max, weight),
            f: self.f,
            order: self.order,
            held: self.held,
            lanes: self.lanes,
            window: self.window,
            last: self.last,
            peak: self.peak,
            has_yielded: self.has_yielded,
            must_yield: self.must_yield,
            exchange: |map, cx| map.project().exchange(cx),
            hint: hint_plus,
        }
    }
}

impl<S, F, O, T, R> Stream for MapConcurrent<S, F, T, R, O> {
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
        let held = self.window.len() + usize::from(self.last.is_some());
        let (least, most) = (self.hint)(self.input.as_ref(), held);
        (
            self.lanes.rules.is_error.map_or(least, |_| least.min(1)),
            most,
        )
    }
}

impl<S, F, Fut, O, T, R> Parts<'_, S, F, T, R, O>
where
    S: Stream<Item = T>,
    F: FnOnce(T) -> Fut + Clone + Send + 'static,
    Fut: Future<Output = R> + Send + 'static,
    O: Order<T>,
    T: Send + 'static,
    R: Send + 'static,
{
    fn exchange(&mut self, cx: &mut PollContext<'_>) -> Poll<Option<R>> {
        if self.lanes.is_stopped {
            ready!(self.lanes.poll_gone(cx.waker()));
            return Poll::Ready(self.last.take());
        }
        if self.lanes.busy() > 0 {
            self.receive(None);
        }
        loop {
            if std::mem::take(self.must_yield) {
                return yield_now(cx);
            }
            let result = self.window.take();
            if result
                .as_ref()
                .is_some_and(|it| self.lanes.rules.is_error(it))
            {
                self.lanes.stop();
                (*self.last, *self.window) = (result, Window::new(self.window.shape));
                return self.exchange(cx);
            }
            self.refill(cx);
            self.shrink_after_backlog();
            if self.input.is_none() && self.lanes.busy() == 0 && self.held.is_none() {
                if result.is_none() {
                    ready!(self.lanes.poll_gone(cx.waker()));
                }
                return Poll::Ready(result);
            }
            if result.is_some() {
                *self.has_yielded = false;
                return Poll::Ready(result);
            }
            if self.lanes.busy() == 0 {
                return Poll::Pending;
            }
            if self.lanes.busy() > 1 && !std::mem::replace(self.has_yielded, true) {
                // Going to the back of the run queue lets all the lanes report before the next look.
                return yield_to_others(cx);
            }
            if probe::with_real_waker(cx, |cx| self.receive(Some(cx.waker()))) == 0 {
                self.lanes.note_wait(cx);
                return Poll::Pending;
            }
        }
    }

    fn receive(&mut self, consumer: Option<&Waker>) -> usize {
        let (is_error, mut has_error) = (self.lanes.rules.is_error, false);
        let count = self.lanes.receive(consumer, |ended, is_free| {
            has_error |= is_error.is_some_and(|is_error| is_error(&ended.result));
            self.window.store(ended.number, ended.result);
            if is_free {
                self.order.free(ended.lane);
            }
        });
        if has_error {
            // No later result would be handed on.
            self.input.set(None);
            *self.held = None;
        }
        count
    }

    #[inline]
    fn shrink_after_backlog(&mut self) {
        let size = self.window.len().max(self.lanes.len());
        *self.peak = size.max(*self.peak);
        if is_sparse::<(Item<T>, R)>(size, *self.peak) {
            *self.peak = size;
            self.window.shrink();
            self.lanes.shrink();
            self.order.shrink();
        }
    }

    fn refill(&mut self, cx: &mut PollContext<'_>) {
        let limit = self.window.shape.limit;
        let (mut pulled, mut is_input_idle) = (0, false);
        while self.window.takeable() < limit {
            if self.lanes.busy() < limit {
                if let Some(item) = self.held.take() {
                    self.order.assign(self.lanes.start(item, None, self.f));
                    continue;
                }
            } else if !O::QUEUES || self.held.is_some() {
                break;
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
                    let lane = self.order.lane_for(&input);
                    let (number, context) = (self.window.admit(), Context::current());
                    let item = Item {
                        number,
                        input,
                        context,
                    };
                    if lane.is_some() || self.lanes.busy() < limit {
                        self.order.assign(self.lanes.start(item, lane, self.f));
                    } else {
                        *self.held = Some(item);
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

impl<S, F, T, R, O> FusedStream for MapConcurrent<S, F, T, R, O> {
    fn is_terminated(&self) -> bool {
        self.input.is_none()
            && self.window.len() == 0
            && self.last.is_none()
            && self.lanes.are_gone()
    }
}

impl<S, F, T, R, O> fmt::Debug for MapConcurrent<S, F, T, R, O> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("MapConcurrent")
            .field(&self.window.shape)
            .finish()
    }
}
