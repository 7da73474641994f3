//! The one loop that starts items, polls them, and feeds the consumer.
//!
//! 1. The consumer's future has a slot like any item, so a slow one freezes nothing.
//! 2. Starting and polling take turns, so neither an endless input nor a busy item starves the other.
//! 3. An input that has used up the task's budget goes after the woken slots in the next turn.

use std::marker::PhantomData;
use std::mem;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use futures_core::Stream;
use pin_project_lite::pin_project;
use tokio::task::coop;

use super::Window;
use super::sink::{Mode, Sink};
use crate::owner::{Owned, owned};
use crate::slots::Slots;

/// The slot that an async sink is polled in.
const SINK: usize = 0;
/// Up to this many items are started in a row, before those that are woken get their turn.
const STARTED_AT_ONCE: usize = 1024;

struct Item<Fut> {
    /// Made at the slot's first use, and reused.
    future: Option<Pin<Box<Option<Fut>>>>,
    number: usize,
}

impl<Fut> Item<Fut> {
    const VACANT: Self = Self {
        future: None,
        number: 0,
    };
    /// An unoptimised build copies a future several times to put it in a box that is reused, or to
    /// take it out. One whose copies could fill the stack gets a new box.
    const IS_LARGE: bool = size_of::<Fut>() > 64 * 1024;

    /// Has a frame of its own, so that the copies made by `make` are gone before those of the box.
    fn boxed(make: impl FnOnce() -> Option<Fut>) -> Pin<Box<Option<Fut>>> {
        Box::pin(make())
    }
}

pin_project! {
    #[project = Parts]
    struct Engine<S, F, Fut, T, K, M, O> {
        slots: Slots<Item<Fut>>,
        is_new: bool,
        input_goes_last: bool,
        running: usize,
        window: Window<T>,
        // `None` once it has ended.
        #[pin]
        input: Option<S>,
        f: F,
        #[pin]
        sink: K,
        types: PhantomData<fn() -> (M, O)>,
    }
}

impl<S, F, Fut, T, E, K, M, O> Future for Engine<S, F, Fut, T, K, M, O>
where
    S: Stream,
    F: FnMut(S::Item) -> Fut,
    Fut: Future,
    K: Sink<T, E>,
    M: Mode<Fut::Output, Ok = T, Err = E> + Mode<O, Ok = K::Total, Err = E>,
{
    type Output = O;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<O> {
        let mut this = self.project();
        // Only the start costs budget, so that fan-outs can nest deeper than a task has budget.
        if *this.is_new {
            ready!(coop::poll_proceed(cx)).made_progress();
            *this.is_new = false;
        }
        this.turn(cx).map(<M as Mode<O>>::join)
    }
}

impl<S, F, Fut, T, E, K, M, O> Parts<'_, S, F, Fut, T, K, M, O>
where
    S: Stream,
    F: FnMut(S::Item) -> Fut,
    Fut: Future,
    K: Sink<T, E>,
    M: Mode<Fut::Output, Ok = T, Err = E>,
{
    #[inline]
    fn turn(&mut self, cx: &mut Context<'_>) -> Poll<Result<K::Total, E>> {
        self.slots.begin_turn();
        let mut input_is_put_off = mem::take(self.input_goes_last);
        let mut skips_input = input_is_put_off;
        while self.slots.has_polls_left() {
            if self.window.takeable() > 0 && !self.sink.is_busy() {
                let value = self.window.take().expect("takeable");
                self.hand_on(value)?;
                continue;
            }
            let mut next = None;
            if *self.running < self.window.shape.limit
                && !skips_input
                && self.window.has_room()
                && let Some(input) = self.input.as_mut().as_pin_mut()
            {
                match input.poll_next(cx) {
                    Poll::Ready(Some(item)) => next = Some(item),
                    Poll::Ready(None) => self.input.set(None),
                    Poll::Pending => {
                        skips_input = true;
                        *self.input_goes_last = !coop::has_budget_remaining();
                    }
                }
            }
            let has_started = next.is_some();
            if let Some(item) = next {
                let slot = self.start(item);
                let has_ended = self.poll_item(slot)?;
                if !has_ended && *self.running < STARTED_AT_ONCE.min(self.window.shape.limit) {
                    continue;
                }
            }
            match self.slots.next_woken() {
                Some(SINK) if K::IS_ASYNC => self.poll_sink()?,
                Some(slot) => _ = self.poll_item(slot)?,
                None if has_started => {}
                None if mem::take(&mut input_is_put_off) => skips_input = false,
                None => break,
            }
        }
        if self.input.is_none() && self.window.len() == 0 && !self.sink.is_busy() {
            return Poll::Ready(Ok(self.sink.as_mut().finish()));
        }
        self.slots.park(cx);
        Poll::Pending
    }

    #[inline(always)]
    fn start(&mut self, item: S::Item) -> usize {
        let slot = self.slots.claim(|| Item::VACANT);
        let entry = self.slots.entry(slot);
        entry.number = self.window.admit();
        if const { Item::<Fut>::IS_LARGE } {
            entry.future = Some(Item::boxed(|| Some((self.f)(item))));
        } else {
            let future = (self.f)(item);
            match &mut entry.future {
                Some(room) => room.set(Some(future)),
                None => entry.future = Some(Box::pin(Some(future))),
            }
        }
        *self.running += 1;
        slot
    }

    /// True if the item has ended.
    #[inline(always)]
    fn poll_item(&mut self, slot: usize) -> Result<bool, E> {
        let polled = self.slots.poll(slot, |item, cx| {
            let Some(room) = &mut item.future else {
                return Poll::Pending;
            };
            let Some(future) = room.as_mut().as_pin_mut() else {
                return Poll::Pending;
            };
            let output = ready!(future.poll(cx));
            if const { Item::<Fut>::IS_LARGE } {
                item.future = None;
            } else {
                room.set(None);
            }
            Poll::Ready((item.number, output))
        });
        let Poll::Ready((number, output)) = polled else {
            return Ok(false);
        };
        self.slots.vacate(slot);
        *self.running -= 1;
        let value = M::split(output)?;
        if !self.sink.is_busy() && self.window.pass_through(number) {
            self.hand_on(value)?;
        } else {
            self.window.store(number, value);
        }
        Ok(true)
    }

    #[inline(always)]
    fn hand_on(&mut self, value: T) -> Result<(), E> {
        self.sink.as_mut().accept(value);
        if K::IS_ASYNC
            && let Poll::Ready(result) = self
                .slots
                .poll_first(SINK, |cx| self.sink.as_mut().poll(cx))
        {
            return result;
        }
        Ok(())
    }

    #[inline(always)]
    fn poll_sink(&mut self) -> Result<(), E> {
        match self.slots.poll(SINK, |_, cx| self.sink.as_mut().poll(cx)) {
            Poll::Ready(result) => result,
            Poll::Pending => Ok(()),
        }
    }
}

pin_project! {
    /// The future of each of [`FanOut`](crate::FanOut)'s terminals. Its output is `O`.
    ///
    /// Dropping it drops the running items.
    #[must_use = "futures do nothing unless awaited"]
    pub struct FanOutFuture<S, F, Fut, T, K, M, O> {
        #[pin]
        engine: Owned<Engine<S, F, Fut, T, K, M, O>, O>,
    }
}

impl<S, F, Fut, T, K, M, O> FanOutFuture<S, F, Fut, T, K, M, O> {
    #[inline]
    pub(super) fn new<E>(input: S, f: F, window: Window<T>, sink: K) -> Self
    where
        S: Stream,
        F: FnMut(S::Item) -> Fut,
        Fut: Future,
        K: Sink<T, E>,
        M: Mode<Fut::Output, Ok = T, Err = E> + Mode<O, Ok = K::Total, Err = E>,
    {
        let mut slots = Slots::with_capacity(window.shape.limit.min(8));
        if K::IS_ASYNC {
            slots.claim(|| Item::VACANT);
        }
        let engine = owned(Engine {
            slots,
            is_new: true,
            input_goes_last: false,
            running: 0,
            window,
            input: Some(input),
            f,
            sink,
            types: PhantomData,
        });
        Self { engine }
    }
}

impl<S, F, Fut, T, K, M, O> Future for FanOutFuture<S, F, Fut, T, K, M, O> {
    type Output = O;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<O> {
        self.project().engine.poll(cx)
    }
}

opaque_debug!(FanOutFuture<S, F, Fut, T, K, M, O>);
