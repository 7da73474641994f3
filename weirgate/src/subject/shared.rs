//! What a subject's producers and readers share.
//!
//! 1. Unless the subject is lossy, no reader is more than `capacity` behind, counting the places
//!    reserved for producers that have been woken.
//! 2. While a producer is queued, someone will look for room again: the last of the `blockers` to
//!    advance or leave, or a producer that has a reservation.
//! 3. Nothing is emitted once the subject has ended, and readers see that only at the end of the log.

use std::mem;
use std::task::Waker;

use slab::Slab;
use tokio::sync::Notify;

use super::cursor::{Cursor, Cursors};
use super::log::{Log, Removed};
use super::{RecvError, SubjectStats};
use crate::queue::Queue;
use crate::sync::{AtomicU64, AtomicUsize, Gap, Mutex, MutexGuard, Ordering, wake};

/// How a subject ended: `Ok` if it completed.
pub(super) type Completion<E> = Result<(), RecvError<E>>;

/// Finds the waker of a waiting reader, unless it has been woken since.
#[derive(Clone, Copy)]
pub(super) struct WakerKey {
    generation: u64,
    index: usize,
}

#[repr(C)]
pub(super) struct Shared<T, E> {
    pub(super) state: Mutex<State<T, E>>,
    /// Fires at each subscription and when the subject ends.
    pub(super) changed: Notify,
    /// Outside the lock, as a value that is cloned under it may hold a producer.
    pub(super) producers: AtomicUsize,
    _gap: Gap,
    /// Readers of a lossy subject have lost all values below this one, even those they have copied.
    pub(super) floor: AtomicU64,
}

pub(super) struct State<T, E> {
    pub(super) log: Log<T>,
    pub(super) capacity: u64,
    pub(super) is_lossy: bool,
    pub(super) completion: Option<Completion<E>>,
    pub(super) cursors: Cursors,
    /// No reader is further behind than this.
    slowest: u64,
    /// Readers that have read everything.
    reader_wakers: Slab<Waker>,
    /// Counts the times that they were all woken, which makes their keys stale.
    generation: u64,
    /// Producers that wait for room.
    pub(super) queue: Queue<Waker>,
    /// Places reserved for producers that were taken from the queue.
    pub(super) reserved: u64,
    /// How many readers a producer is waiting on to advance.
    blockers: usize,
    /// Those to wake once the lock is released.
    to_wake: Vec<Waker>,
    pub(super) stats: SubjectStats,
}

impl<T, E> Shared<T, E> {
    pub(super) fn new(log: Log<T>, capacity: usize, is_lossy: bool) -> Self {
        let state = State {
            log,
            capacity: capacity as u64,
            is_lossy,
            completion: None,
            cursors: Cursors::default(),
            slowest: 0,
            reader_wakers: Slab::new(),
            generation: 0,
            queue: Queue::default(),
            reserved: 0,
            blockers: 0,
            to_wake: Vec::new(),
            stats: SubjectStats::default(),
        };
        Self {
            state: Mutex::new(state),
            changed: Notify::new(),
            producers: AtomicUsize::new(1),
            _gap: Gap::default(),
            floor: AtomicU64::new(0),
        }
    }

    /// Appends a value for which there is room.
    #[inline]
    pub(super) fn push(&self, mut state: MutexGuard<'_, State<T, E>>, value: T) {
        let mut removed = Removed::default();
        let readers = state.cursors.len();
        state.log.push(value, readers, &mut removed);
        state.stats.emitted += 1;
        state.stats.unheard += u64::from(readers == 0);
        if state.is_lossy {
            let floor = state.log.tail().saturating_sub(state.capacity);
            state.log.raise_floor(floor, &mut removed);
            self.floor.store(floor, Ordering::Release);
        }
        if !state.reader_wakers.is_empty() {
            state.wake_readers();
        }
        if !state.queue.is_empty() {
            state.serve_producers();
        }
        self.unlock(state);
    }

    /// Releases the lock, and wakes those whom the changes concern.
    #[inline]
    pub(super) fn unlock(&self, state: MutexGuard<'_, State<T, E>>) {
        if !state.to_wake.is_empty() {
            self.unlock_and_wake(state);
        }
    }

    fn unlock_and_wake(&self, mut state: MutexGuard<'_, State<T, E>>) {
        if state.to_wake.len() == 1 {
            let waker = state.to_wake.pop();
            drop(state);
            return wake(waker);
        }
        let mut wakers = mem::take(&mut state.to_wake);
        drop(state);
        for waker in wakers.drain(..) {
            wake(Some(waker));
        }
        // The list goes back, so that a warm subject allocates nothing.
        let _smaller = mem::replace(&mut self.state.lock().to_wake, wakers);
    }

    /// Ends the subject. False if it has ended already.
    pub(super) fn end(&self, completion: Completion<E>) -> bool {
        let mut state = self.state.lock();
        if state.completion.is_some() {
            return false;
        }
        state.completion = Some(completion);
        state.wake_readers();
        while !state.queue.is_empty() {
            state.reserve_for_next();
        }
        self.unlock(state);
        self.changed.notify_waiters();
        true
    }

    pub(super) fn stats(&self) -> SubjectStats {
        let state = self.state.lock();
        let floor = self.floor.load(Ordering::Relaxed);
        let positions = || state.cursors.iter().map(Cursor::position);
        let slowest = positions().min().unwrap_or(state.log.tail()).max(floor);
        let unreported: u64 = positions()
            .map(|position| floor.saturating_sub(position))
            .sum();
        SubjectStats {
            subscribers: state.cursors.len(),
            buffered: (state.log.tail() - slowest) as usize,
            capacity: state.capacity as usize,
            waiting: state.queue.len(),
            lagged: state.stats.lagged + unreported,
            closed: state.completion.is_some(),
            ..state.stats
        }
    }
}

impl<T, E> State<T, E> {
    /// Whether a producer that has not waited may emit now.
    #[inline]
    pub(super) fn can_emit_now(&mut self) -> bool {
        self.is_lossy || (self.queue.is_empty() && self.has_room())
    }

    #[inline]
    fn has_room(&mut self) -> bool {
        let fits =
            |state: &Self| state.log.tail() - state.slowest + state.reserved < state.capacity;
        if fits(self) {
            return true;
        }
        if self.blockers > 0 {
            return false;
        }
        let positions = self.cursors.iter().map(Cursor::position);
        self.slowest = positions.min().unwrap_or(self.log.tail());
        fits(self)
    }

    /// Reserves the free room for queued producers, and asks the slowest readers to report more.
    pub(super) fn serve_producers(&mut self) {
        while !self.queue.is_empty() {
            if self.has_room() {
                self.reserve_for_next();
                continue;
            }
            if self.blockers == 0 {
                for cursor in self.cursors.iter() {
                    self.blockers += usize::from(cursor.await_advance_from(self.slowest));
                }
            }
            // With no reader behind, it is reservations that fill the capacity.
            if self.blockers > 0 || self.slowest == self.log.tail() {
                return;
            }
        }
    }

    /// Takes note that a reader has advanced or left.
    pub(super) fn unblock(&mut self, cursor: &Cursor) {
        self.blockers -= usize::from(cursor.stop_awaiting());
        self.serve_producers();
    }

    /// Takes the first producer from the queue, and reserves a place for it.
    #[inline]
    fn reserve_for_next(&mut self) {
        if let Some((_, producer)) = self.queue.pop() {
            self.reserved += 1;
            self.to_wake.push(producer);
        }
    }

    pub(super) fn insert_waker(&mut self, reader: Waker) -> WakerKey {
        let (generation, index) = (self.generation, self.reader_wakers.insert(reader));
        WakerKey { generation, index }
    }

    pub(super) fn remove_waker(&mut self, key: Option<WakerKey>) -> Option<Waker> {
        let key = key.filter(|key| key.generation == self.generation)?;
        self.reader_wakers.try_remove(key.index)
    }

    fn wake_readers(&mut self) {
        self.generation += 1;
        self.to_wake.extend(self.reader_wakers.drain());
    }
}
