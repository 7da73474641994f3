//! A task that reads a stream into a bounded buffer, which its consumer empties in batches.
//!
//! 1. Each of the `capacity` places is in the feeder's `room`, in `freed`, or taken by an item in
//!    the queue or the consumer's batch.
//! 2. A feeder waits only if `freed` was 0 under the lock, and whoever raises it from 0 wakes it.
//! 3. Where the oldest item may be dropped there is no batch, so that the feeder can reach it.
//! 4. How the stream ended is the task's outcome, which is read once the buffer is empty.
//! 5. With a capacity of 0 there is one place, which the consumer frees only as it starts to wait.

use std::collections::VecDeque;
use std::mem;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context as PollContext, Poll, Waker, ready};

use futures_core::Stream;

use super::overflow::Overflow;
use crate::budget::{self, Steps};
use crate::context::Context;
use crate::error::TaskError;
use crate::sparse::shrink_if_sparse;
use crate::sync::{AtomicU64, AtomicUsize, Mutex, Ordering::Relaxed, register, wake};
use crate::task::{Executor, Job, Setup, Task, never_fails};
use crate::watch::Site;

struct Buffer<T> {
    state: Mutex<State<T>>,
    /// Places given back since the feeder last looked.
    freed: AtomicUsize,
    dropped: AtomicU64,
}

struct State<T> {
    queue: VecDeque<T>,
    consumer: Option<Waker>,
    feeder: Option<Waker>,
    is_feeder_gone: bool,
}

/// The consumer's side. Dropping it cancels the task.
pub(super) struct ReadAhead<T> {
    /// `None` once its outcome has been read.
    task: Option<Task<()>>,
    buffer: Arc<Buffer<T>>,
    batch: VecDeque<T>,
    overflow: Overflow,
    is_unbuffered: bool,
    /// The consumer has the one place of an unbuffered stream.
    holds_place: bool,
    /// The input's size hint, less the items handed on.
    hint: (usize, Option<usize>),
    steps: Steps,
}

impl<T> ReadAhead<T> {
    pub(super) fn start<S>(input: S, capacity: usize, overflow: Overflow, site: Site) -> Self
    where
        S: Stream<Item = T> + Send + 'static,
        T: Send + 'static,
    {
        let buffer = Arc::new(Buffer {
            state: Mutex::new(State {
                queue: VecDeque::new(),
                consumer: None,
                feeder: None,
                is_feeder_gone: false,
            }),
            freed: AtomicUsize::new(0),
            dropped: AtomicU64::new(0),
        });
        let hint = overflow.size_hint(input.size_hint());
        let mut feeder = Feeder {
            buffer: buffer.clone(),
            overflow,
            // The poll that starts the task is already a wait for the first item.
            room: capacity.max(1),
            should_yield: false,
            steps: Steps::default(),
        };
        let feed = async move {
            let mut input = pin!(input);
            std::future::poll_fn(|cx| feeder.poll_feed(input.as_mut(), cx)).await;
        };
        let mut setup = Setup::new(Context::current());
        setup.site = site;
        let (job, task) = Job::new(feed, setup, never_fails);
        Executor::spawn_here(job);
        Self {
            task: Some(task),
            buffer,
            batch: VecDeque::new(),
            overflow,
            is_unbuffered: capacity == 0,
            holds_place: false,
            hint,
            steps: Steps::default(),
        }
    }

    /// The next item, or at the end how the task ended. Pass an error to [`resume_failure`].
    #[inline]
    pub(super) fn poll_next(
        &mut self,
        cx: &mut PollContext<'_>,
    ) -> Poll<Result<Option<T>, TaskError>> {
        let item = if self.batch.is_empty() {
            ready!(self.poll_queue(cx))
        } else {
            ready!(self.steps.poll_step(cx));
            if self.buffer.freed.fetch_add(1, Relaxed) == 0 {
                let feeder = self.buffer.state.lock().feeder.take();
                wake(feeder);
            }
            let item = self.batch.pop_front();
            shrink_if_sparse(&mut self.batch);
            item
        };
        if item.is_none() {
            return self.poll_end(cx).map_ok(|()| None);
        }
        let (least, most) = self.hint;
        self.hint = (least.saturating_sub(1), most.map(|n| n.saturating_sub(1)));
        Poll::Ready(Ok(item))
    }

    /// Takes the oldest item, and the rest as the next batch.
    fn poll_queue(&mut self, cx: &mut PollContext<'_>) -> Poll<Option<T>> {
        let mut state = self.buffer.state.lock();
        if state.queue.is_empty() {
            if state.is_feeder_gone {
                return Poll::Ready(None);
            }
            if mem::take(&mut self.holds_place) {
                self.buffer.freed.fetch_add(1, Relaxed);
            }
            let _stale = register(&mut state.consumer, cx.waker());
            drop(state);
            return Poll::Pending;
        }
        // Only now, so that many idle streams cannot use up the budget of one that is ready.
        if !self.steps.try_step() {
            drop(state);
            return budget::yield_now(cx);
        }
        let item = state.queue.pop_front();
        if self.is_unbuffered {
            self.holds_place = true;
            return Poll::Ready(item);
        }
        if self.overflow == Overflow::DropOldest {
            shrink_if_sparse(&mut state.queue);
        } else {
            mem::swap(&mut state.queue, &mut self.batch);
        }
        self.buffer.freed.fetch_add(1, Relaxed);
        let feeder = state.feeder.take();
        drop(state);
        wake(feeder);
        Poll::Ready(item)
    }

    fn poll_end(&mut self, cx: &mut PollContext<'_>) -> Poll<Result<(), TaskError>> {
        let Some(task) = &mut self.task else {
            return Poll::Ready(Ok(()));
        };
        let outcome = ready!(Pin::new(task).poll(cx));
        (self.task, self.hint) = (None, (0, Some(0)));
        Poll::Ready(outcome)
    }

    pub(super) fn size_hint(&self) -> (usize, Option<usize>) {
        self.hint
    }

    pub(super) fn has_ended(&self) -> bool {
        self.task.is_none()
    }

    pub(super) fn dropped(&self) -> u64 {
        self.buffer.dropped.load(Relaxed)
    }
}

/// Fails the consumer of a stream that was cut short.
#[cold]
pub(super) fn resume_failure(error: TaskError) -> ! {
    match error {
        TaskError::Panicked(panic) => panic.resume(),
        _ => panic!("a stream that was read ahead was dropped because its runtime shut down"),
    }
}

struct Feeder<T> {
    buffer: Arc<Buffer<T>>,
    overflow: Overflow,
    room: usize,
    /// The consumer has had no chance to run since an item last took a free place.
    should_yield: bool,
    steps: Steps,
}

impl<T> Feeder<T> {
    fn poll_feed(
        &mut self,
        mut input: Pin<&mut impl Stream<Item = T>>,
        cx: &mut PollContext<'_>,
    ) -> Poll<()> {
        loop {
            if !self.has_room() {
                ready!(self.poll_full(cx));
            }
            let Some(item) = ready!(input.as_mut().poll_next(cx)) else {
                return Poll::Ready(());
            };
            if self.store(item).is_some() {
                self.buffer.dropped.fetch_add(1, Relaxed);
            }
            ready!(self.steps.poll_step(cx));
        }
    }

    #[inline]
    fn has_room(&mut self) -> bool {
        self.room > 0 || self.buffer.collect_freed(&mut self.room)
    }

    /// Ready when the input may be read although the buffer was full.
    fn poll_full(&mut self, cx: &mut PollContext<'_>) -> Poll<()> {
        if self.overflow == Overflow::Wait {
            let mut state = self.buffer.state.lock();
            if !self.buffer.collect_freed(&mut self.room) {
                let _stale = register(&mut state.feeder, cx.waker());
                drop(state);
                return Poll::Pending;
            }
        } else if mem::take(&mut self.should_yield) {
            // A consumer that only waits for this thread is not behind.
            return budget::yield_now(cx);
        }
        Poll::Ready(())
    }

    /// Gives back the item that there is no place for.
    #[inline]
    fn store(&mut self, item: T) -> Option<T> {
        if self.overflow == Overflow::DropNewest && !self.has_room() {
            return Some(item);
        }
        let mut state = self.buffer.state.lock();
        if self.room == 0 && !self.buffer.collect_freed(&mut self.room) {
            let oldest = state.queue.pop_front();
            state.queue.push_back(item);
            return oldest;
        }
        state.queue.push_back(item);
        let consumer = state.consumer.take();
        drop(state);
        self.room -= 1;
        self.should_yield = true;
        wake(consumer);
        None
    }
}

impl<T> Buffer<T> {
    /// Refills an empty `room`. False if it stays empty.
    #[inline]
    fn collect_freed(&self, room: &mut usize) -> bool {
        if self.freed.load(Relaxed) > 0 {
            *room = self.freed.swap(0, Relaxed);
        }
        *room > 0
    }
}

impl<T> Drop for Feeder<T> {
    fn drop(&mut self) {
        let mut state = self.buffer.state.lock();
        state.is_feeder_gone = true;
        let consumer = state.consumer.take();
        drop(state);
        wake(consumer);
        let dropped = self.buffer.dropped.load(Relaxed);
        if dropped > 0 {
            tracing::debug!(dropped, "prefetch dropped items that found its buffer full");
        }
    }
}
