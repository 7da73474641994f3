//! What a subject's producers and readers share.
//!
//! 1. Unless the subject is lossy, no reader is more than `capacity` behind, counting the places
//!    promised to producers that have been woken.
//! 2. While a producer is queued, someone will look for room again: the last of the `blockers` to
//!    step or leave, or a producer that has a promise.
//! 3. Nothing is emitted after the terminal, and readers see it only at the end of the log.

use std::mem;
use std::task::Waker;

use slab::Slab;
use tokio::sync::Notify;

use super::cursor::{Cursor, Cursors};
use super::log::{Log, Spent};
use super::{RecvError, SubjectStats};
use crate::limit::Queue;
use crate::sync::{AtomicU64, AtomicUsize, Gap, Mutex, MutexGuard, Ordering, wake};

/// A completion is `Ok`.
pub(super) type Terminal<E> = Result<(), RecvError<E>>;

#[repr(C)]
pub(super) struct Hub<T, E> {
    pub(super) state: Mutex<State<T, E>>,
    /// Fires at each subscription and at the terminal.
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
    pub(super) terminal: Option<Terminal<E>>,
    pub(super) cursors: Cursors,
    /// No reader is further behind than this.
    slowest: u64,
    /// Readers that have read everything. The keys hold until `alarms` changes.
    pub(super) sleepers: Slab<Waker>,
    pub(super) alarms: u64,
    /// Producers that wait for room.
    pub(super) queue: Queue<Waker>,
    /// Places kept for producers that were taken from the queue.
    pub(super) promised: u64,
    /// Readers whose next step a producer waits for.
    pub(super) blockers: usize,
    /// Those to wake once the lock is released.
    to_wake: Vec<Waker>,
    pub(super) stats: SubjectStats,
}

impl<T, E> Hub<T, E> {
    pub(super) fn new(log: Log<T>, capacity: usize, is_lossy: bool) -> Self {
        let state = State {
            log,
            capacity: capacity as u64,
            is_lossy,
            terminal: None,
            cursors: Cursors::default(),
            slowest: 0,
            sleepers: Slab::new(),
            alarms: 0,
            queue: Queue::default(),
            promised: 0,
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
        let mut spent = Spent::default();
        let readers = state.cursors.len();
        state.log.push(value, readers, &mut spent);
        state.stats.emitted += 1;
        state.stats.unheard += u64::from(readers == 0);
        if state.is_lossy {
            let floor = state.log.tail().saturating_sub(state.capacity);
            state.log.raise_floor(floor, &mut spent);
            self.floor.store(floor, Ordering::Release);
        }
        if !state.sleepers.is_empty() {
            state.rouse_readers();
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

    /// True for the first terminal, which is final.
    pub(super) fn end(&self, terminal: Terminal<E>) -> bool {
        let mut state = self.state.lock();
        if state.terminal.is_some() {
            return false;
        }
        state.terminal = Some(terminal);
        state.rouse_readers();
        while !state.queue.is_empty() {
            state.promise_next();
        }
        self.unlock(state);
        self.changed.notify_waiters();
        true
    }
}

impl<T, E> State<T, E> {
    /// Whether a producer that has not waited may emit now.
    #[inline]
    pub(super) fn admits_newcomer(&mut self) -> bool {
        self.is_lossy || (self.queue.is_empty() && self.has_room())
    }

    #[inline]
    fn has_room(&mut self) -> bool {
        let fits =
            |state: &Self| state.log.tail() - state.slowest + state.promised < state.capacity;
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

    /// Promises the room there is to queued producers, and has the slowest readers report more.
    pub(super) fn serve_producers(&mut self) {
        while !self.queue.is_empty() {
            if self.has_room() {
                self.promise_next();
                continue;
            }
            if self.blockers == 0 {
                for cursor in self.cursors.iter() {
                    self.blockers += usize::from(cursor.await_step_from(self.slowest));
                }
            }
            // With no reader behind, it is promises that fill the capacity.
            if self.blockers > 0 || self.slowest == self.log.tail() {
                return;
            }
        }
    }

    /// Takes note that a reader has stepped or left.
    pub(super) fn unblock(&mut self, cursor: &Cursor) {
        self.blockers -= usize::from(cursor.stop_awaiting());
        self.serve_producers();
    }

    /// Takes the first producer from the queue, and keeps a place for it.
    #[inline]
    fn promise_next(&mut self) {
        if let Some((_, producer)) = self.queue.pop() {
            self.promised += 1;
            self.to_wake.push(producer);
        }
    }

    fn rouse_readers(&mut self) {
        self.alarms += 1;
        self.to_wake.extend(self.sleepers.drain());
    }
}
