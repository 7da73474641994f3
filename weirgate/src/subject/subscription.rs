//! One reader's stream.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::mem;
use std::panic::Location;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use futures_core::{FusedStream, Stream};

use super::RecvError;
use super::cursor::Cursor;
use super::log::Removed;
use super::shared::{Completion, Shared, WakerKey};
use crate::budget::Steps;
use crate::error::Panic;
use crate::sparse::shrink_if_sparse;
use crate::sync::Ordering;
use crate::watch::Origin;

/// The most values that a reader copies at once, and the most bytes.
const BATCH: usize = 256;
const BATCH_BYTES: usize = 16 * 1024;

/// The values of a [`Subject`](crate::Subject), from the moment of subscribing on.
///
/// It ends when the subject completes. A failure, or the loss of all producers, comes as one `Err`
/// before the end. Unless the subject is lossy, a subscription that is kept and not read stops the
/// producers, so drop it when you are done.
///
/// # Cancel safety
///
/// A `next()` that is dropped loses nothing.
///
/// # Panics
///
/// If a value's `clone` panics, so does the `next()` that would have given it. The reader has then
/// moved past that value, and can go on.
#[must_use = "a subscription that is not read holds the producers back"]
pub struct Subscription<T, E = Infallible> {
    shared: Arc<Shared<T, E>>,
    cursor: Arc<Cursor>,
    /// Its place among the monitor's readers.
    key: crate::queue::Ticket,
    has_left: bool,
    is_lossy: bool,
    skips_lag: bool,
    /// Values copied and not yet handed out.
    batch: VecDeque<T>,
    /// How many of them the cursor has passed: the history, or the value that follows a `Lagged`.
    set_aside: usize,
    /// The number of the next value to copy.
    next: u64,
    /// From the `clone` of that value. It waits until the values before it have been handed out.
    panic: Option<Panic>,
    /// From the last time that the reader had to wait.
    waker_key: Option<WakerKey>,
    steps: Steps,
}

impl<T: Clone, E> Subscription<T, E> {
    #[track_caller]
    pub(super) fn new(shared: &Arc<Shared<T, E>>) -> Self {
        let (site, origin) = (Location::caller(), Origin::here());
        // Made before the guard, so that they are dropped after it even if a `clone` panics.
        let (mut removed, mut batch) = (Removed::default(), VecDeque::new());
        let mut state = shared.state.lock();
        state.log.trim(&mut removed);
        batch.extend(state.log.history().cloned());
        let next = state.log.join();
        let cursor = state.cursors.add(next);
        let subscription = Self {
            shared: shared.clone(),
            key: shared.monitor.add_reader(cursor.clone(), site, origin),
            cursor,
            has_left: false,
            is_lossy: state.is_lossy,
            skips_lag: false,
            set_aside: batch.len(),
            batch,
            next,
            panic: None,
            waker_key: None,
            steps: Steps::default(),
        };
        shared.unlock_and_notify(state);
        subscription
    }

    /// Skips the values that a lossy subject has dropped, and says how many those were.
    ///
    /// The next value is set aside, or a reader that is always behind would get nothing but `Lagged`.
    #[inline(never)]
    fn catch_up(&mut self) -> u64 {
        let mut state = self.shared.state.lock();
        let (floor, position) = (self.shared.floor.load(Ordering::Relaxed), self.position());
        let (missed, lost_copies) = (floor - position, self.next.min(floor) - position);
        let mut overtaken = None;
        if self.next <= floor {
            state.log.skip(&mut self.next, floor);
            let panic = state.log.copy(&mut self.next, 1, &mut self.batch);
            overtaken = mem::replace(&mut self.panic, panic);
        }
        state.stats.lagged += missed;
        self.set_aside = usize::from(self.next > floor);
        self.cursor.advance(missed + self.set_aside as u64);
        self.shared.unlock(state);
        if let Some(panic) = overtaken {
            panic.log();
        }
        self.batch.drain(..lost_copies as usize);
        missed
    }
}

impl<T: Clone, E: Clone> Subscription<T, E> {
    /// Fills the batch. Gives how the subject ended if nothing is left to fill it with.
    #[inline(never)]
    fn poll_batch(&mut self, cx: &mut Context<'_>) -> Poll<Option<Completion<E>>> {
        if self.has_left {
            return Poll::Ready(Some(Ok(())));
        }
        if self.panic.is_some() {
            self.skip_and_panic();
        }
        // A long history makes it large.
        shrink_if_sparse(&mut self.batch);
        let mut state = self.shared.state.lock();
        if self.next < self.shared.floor.load(Ordering::Relaxed) {
            return Poll::Ready(None);
        }
        if self.next < state.log.tail() {
            let most = BATCH.min(BATCH_BYTES.div_ceil(size_of::<T>().max(1)));
            self.panic = state.log.copy(&mut self.next, most, &mut self.batch);
            self.shared.unlock(state);
            return Poll::Ready(None);
        }
        if let Some(completion) = state.completion.clone() {
            drop(state);
            self.leave();
            return Poll::Ready(Some(completion));
        }
        let _stale = state.remove_waker(self.waker_key);
        self.waker_key = Some(state.insert_waker(cx.waker().clone()));
        self.shared.unlock(state);
        Poll::Pending
    }
}

impl<T, E> Subscription<T, E> {
    /// Passes over what a lossy subject has dropped, without an [`Err(Lagged)`](RecvError::Lagged).
    ///
    /// Use it before [`on_ok`](crate::FlowExt::on_ok) or `try_for_each`, which stop at any error.
    /// A failure still arrives, and [`lagged`](crate::SubjectStats::lagged) still counts the losses.
    ///
    /// ```
    /// use futures::TryStreamExt;
    /// use weirgate::Subject;
    ///
    /// # #[tokio::main(flavor = "current_thread")] async fn main() {
    /// let positions = Subject::<u32>::builder(2).lossy().build();
    /// let reader = positions.subscribe().skip_lag();
    /// for position in 1..=5 {
    ///     positions.emit(position).await.unwrap();
    /// }
    /// positions.complete();
    /// assert_eq!(reader.try_collect().await, Ok(vec![4, 5]));
    /// # }
    /// ```
    #[doc(alias("DROP_OLDEST", "onBackpressureLatest"))]
    pub fn skip_lag(mut self) -> Self {
        self.skips_lag = true;
        self
    }

    /// The number of the next live value to hand out.
    #[inline]
    fn position(&self) -> u64 {
        self.next - (self.batch.len() - self.set_aside) as u64
    }

    #[inline]
    fn hand_out(&mut self) -> Option<T> {
        if self.set_aside > 0 {
            self.set_aside -= 1;
        } else if self.cursor.advance(1) {
            self.unblock_producers();
        }
        self.batch.pop_front()
    }

    #[inline]
    fn has_lagged(&self) -> bool {
        self.is_lossy
            && self.set_aside == 0
            && self.position() < self.shared.floor.load(Ordering::Acquire)
    }

    #[cold]
    fn unblock_producers(&self) {
        let mut state = self.shared.state.lock();
        state.unblock(&self.cursor);
        self.shared.unlock(state);
    }

    /// Moves past the value whose `clone` panicked, and resumes that panic.
    #[cold]
    fn skip_and_panic(&mut self) {
        let (mut removed, after) = (Removed::default(), self.next + 1);
        let mut state = self.shared.state.lock();
        state.log.skip(&mut self.next, after);
        state.log.trim(&mut removed);
        self.cursor.advance(1);
        state.unblock(&self.cursor);
        self.shared.unlock(state);
        drop(removed);
        if let Some(panic) = self.panic.take() {
            panic.resume();
        }
    }

    fn leave(&mut self) {
        if mem::replace(&mut self.has_left, true) {
            return;
        }
        self.shared.monitor.remove_reader(self.key);
        let mut removed = Removed::default();
        let mut state = self.shared.state.lock();
        let _waker = state.remove_waker(self.waker_key.take());
        let floor = self.shared.floor.load(Ordering::Relaxed);
        state.stats.lagged += floor.saturating_sub(self.position());
        state.log.leave(self.next, &mut removed);
        state.remove_reader(&self.cursor);
        if state.cursors.is_empty() {
            self.shared.unlock_and_notify(state);
        } else {
            self.shared.unlock(state);
        }
    }
}

impl<T, E> Unpin for Subscription<T, E> {}

impl<T: Clone, E: Clone> Stream for Subscription<T, E> {
    type Item = Result<T, RecvError<E>>;

    #[inline]
    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        loop {
            if self.has_lagged() {
                ready!(self.steps.poll_step(cx));
                let missed = self.catch_up();
                if self.skips_lag {
                    continue;
                }
                return Poll::Ready(Some(Err(RecvError::Lagged(missed))));
            }
            if !self.batch.is_empty() {
                ready!(self.steps.poll_step(cx));
                return Poll::Ready(self.hand_out().map(Ok));
            }
            if let Some(completion) = ready!(self.poll_batch(cx)) {
                return Poll::Ready(completion.err().map(Err));
            }
        }
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        let least = if self.is_lossy {
            self.set_aside
        } else {
            self.batch.len()
        };
        (least, self.has_left.then_some(0))
    }
}

impl<T: Clone, E: Clone> FusedStream for Subscription<T, E> {
    fn is_terminated(&self) -> bool {
        self.has_left
    }
}

impl<T, E> Drop for Subscription<T, E> {
    fn drop(&mut self) {
        self.leave();
    }
}

opaque_debug!(Subscription<T, E>);
