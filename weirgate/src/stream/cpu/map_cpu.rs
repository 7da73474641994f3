//! The consumer's side of `map_cpu`: pull the input in batches, and hand on the results in order.

use std::collections::VecDeque;
use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Instant;

use futures_core::{FusedStream, Stream};
use pin_project_lite::pin_project;

use super::batch::TARGET;
use super::queue::{BatchQueue, Outcome};
use crate::error::{Rejected, nonzero};
use crate::fan_out::{Weighed, Weights};
use crate::pool::Pool;
use crate::stream::hint::{Hint, hint_plus};

/// The default window, in batches for each thread.
const BATCHES_AHEAD: usize = 8;
/// Items pulled between two readings of the clock.
const PULLED_UNTIMED: usize = 64;

pin_project! {
    /// The stream of [`map_cpu`](crate::FlowExt::map_cpu).
    #[project = Parts]
    #[must_use = "streams do nothing unless polled, and dropping this one cancels its items"]
    pub struct MapCpu<S, F, T, R> {
        // `None` once it has ended.
        #[pin]
        input: Option<S>,
        f: F,
        queue: BatchQueue<T, R>,
        window: Option<usize>,
        weights: Option<Box<Weights>>,
        // Counts of the items taken from the input, and of those collected from the queue.
        taken: u64,
        collected: u64,
        // Collected and not yet handed on. One of the two is empty.
        mapped: std::vec::IntoIter<R>,
        refused: std::iter::RepeatN<Rejected>,
        // Pointers, so that `Stream` needs no bounds, as in `Owned`.
        poll_batch: fn(Pin<&mut MapCpu<S, F, T, R>>, &mut Context<'_>) -> Poll<()>,
        hint: Hint<S>,
    }
}

impl<S, F, T, R> MapCpu<S, F, T, R> {
    #[track_caller]
    pub(crate) fn new(input: S, pool: &Pool, f: F) -> Self
    where
        S: Stream<Item = T>,
        F: FnOnce(T) -> R + Clone + Send + 'static,
        T: Send + 'static,
        R: Send + 'static,
    {
        Self {
            input: Some(input),
            f,
            queue: BatchQueue::new(pool),
            window: None,
            weights: None,
            taken: 0,
            collected: 0,
            mapped: Vec::new().into_iter(),
            refused: std::iter::repeat_n(Rejected::Closed, 0),
            poll_batch: Self::poll_batch,
            hint: hint_plus,
        }
    }

    /// Bounds the items that are taken from the input and not yet handed on.
    ///
    /// The default is 8 batches for each of the pool's threads, and a batch is 1 to 1,024 items.
    /// Set a window when items or results own much memory. A small one makes the batches small.
    ///
    /// # Panics
    ///
    /// If `window` is 0.
    #[track_caller]
    pub fn window(mut self, window: usize) -> Self {
        self.window = Some(nonzero("window", window));
        self
    }

    /// Also bounds the items by their weight, as [`FanOut::window_by`](crate::FanOut::window_by) does.
    ///
    /// # Panics
    ///
    /// If `max` is 0.
    #[track_caller]
    pub fn window_by<W>(mut self, max: usize, weight: W) -> MapCpu<Weighed<S, W, T>, F, T, R>
    where
        W: FnMut(&T) -> usize,
        S: Stream<Item = T>,
        F: FnOnce(T) -> R + Clone + Send + 'static,
        T: Send + 'static,
        R: Send + 'static,
    {
        let weights = self.weights.get_or_insert_default();
        MapCpu {
            input: weights.add(self.input, self.taken as usize, max, weight),
            f: self.f,
            queue: self.queue,
            window: self.window,
            weights: self.weights,
            taken: self.taken,
            collected: self.collected,
            mapped: self.mapped,
            refused: self.refused,
            poll_batch: MapCpu::poll_batch,
            hint: hint_plus,
        }
    }

    fn held(&self) -> usize {
        (self.taken - self.collected) as usize + self.mapped.len() + self.refused.len()
    }
}

impl<S, F, T, R> Stream for MapCpu<S, F, T, R> {
    type Item = Result<R, Rejected>;

    #[inline]
    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let budget = ready!(tokio::task::coop::poll_proceed(cx));
        if self.mapped.len() == 0 && self.refused.len() == 0 {
            ready!((self.poll_batch)(self.as_mut(), cx));
        }
        budget.made_progress();
        if let Some(weights) = &self.weights {
            weights.hand_on((self.taken as usize).wrapping_sub(self.held()));
        }
        let this = self.project();
        let mapped = this.mapped.next().map(Ok);
        Poll::Ready(mapped.or_else(|| this.refused.next().map(Err)))
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.hint)(self.input.as_ref(), self.held())
    }
}

impl<S, F, T, R> MapCpu<S, F, T, R>
where
    S: Stream<Item = T>,
    F: FnOnce(T) -> R + Clone + Send + 'static,
    T: Send + 'static,
    R: Send + 'static,
{
    /// Queues new batches and collects the next one. Ready when it has, or when all is done.
    #[inline(never)]
    fn poll_batch(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        let mut this = self.project();
        let held = *this.taken - *this.collected;
        let mut outcome = this.queue.collect(*this.collected, None);
        let is_cut_short = this.refill(held as usize, outcome.is_none(), cx);
        if outcome.is_none() && *this.taken > *this.collected {
            outcome = this.queue.collect(*this.collected, Some(cx.waker()));
        }
        match outcome {
            Some(Outcome::Mapped(results)) => *this.mapped = results.into_iter(),
            Some(Outcome::Refused(why, count)) => *this.refused = std::iter::repeat_n(why, count),
            None if this.input.is_none() && *this.taken == *this.collected => {}
            None => {
                if is_cut_short {
                    cx.waker().wake_by_ref();
                }
                return Poll::Pending;
            }
        }
        *this.collected += (this.mapped.len() + this.refused.len()) as u64;
        Poll::Ready(())
    }
}

impl<S, F, T, R> Parts<'_, S, F, T, R>
where
    S: Stream<Item = T>,
    F: FnOnce(T) -> R + Clone + Send + 'static,
    T: Send + 'static,
    R: Send + 'static,
{
    /// Fills the window. True if it stopped early, because the input is slow to give its items.
    fn refill(&mut self, held: usize, is_idle: bool, cx: &mut Context<'_>) -> bool {
        let (threads, size) = (self.queue.threads(), self.queue.batch_size);
        let (window, size) = match *self.window {
            // Two batches for each thread, so that it has the next while one is handed on.
            Some(window) => (window, size.min(window / threads / 2).max(1)),
            None => (threads.saturating_mul(BATCHES_AHEAD * size), size),
        };
        // Room for less than a batch is left unused, unless there is nothing else to do.
        let least = if is_idle && self.window.is_some() {
            1
        } else {
            size
        };
        let mut room = window.saturating_sub(held);
        let started = Instant::now();
        let is_late = || started.elapsed() > TARGET;
        while room >= least && self.input.is_some() {
            let (items, is_pending) = self.pull(size.min(room), is_late, cx);
            let count = items.len();
            if count > 0 {
                let first = std::mem::replace(self.taken, *self.taken + count as u64);
                self.queue.push(first, items, self.f);
            }
            room -= count;
            if is_pending {
                break;
            }
            if is_late() {
                return true;
            }
        }
        false
    }

    /// Takes up to `most` items from the input, and tells whether it is pending.
    fn pull(
        &mut self,
        most: usize,
        is_late: impl Fn() -> bool,
        cx: &mut Context<'_>,
    ) -> (VecDeque<T>, bool) {
        let mut items = Vec::new();
        while let Some(input) = self.input.as_mut().as_pin_mut() {
            match input.poll_next(cx) {
                Poll::Ready(Some(item)) => items.push(item),
                Poll::Ready(None) => self.input.set(None),
                Poll::Pending => return (items.into(), true),
            }
            if items.len() == most || (items.len() % PULLED_UNTIMED == 0 && is_late()) {
                break;
            }
        }
        (items.into(), false)
    }
}

impl<S, F, T, R> FusedStream for MapCpu<S, F, T, R>
where
    Self: Stream,
{
    fn is_terminated(&self) -> bool {
        self.input.is_none() && self.held() == 0
    }
}

impl<S, F, T, R> fmt::Debug for MapCpu<S, F, T, R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("MapCpu")
            .field("window", &self.window)
            .field("held", &self.held())
            .finish_non_exhaustive()
    }
}
