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

use super::RecvError;
use super::cursor::{Cursor, Cursors};
use super::log::{Log, Spent};
use crate::limit::Queue;
use crate::sync::{AtomicU64, AtomicUsize, Gap, Mutex, MutexGuard, Ordering, wake};

/// A subject at one instant.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct SubjectStats {
    /// The live subscriptions.
    pub subscribers: usize,
    /// How many values the slowest reader is behind.
    pub buffered: usize,
    /// The most that it may be behind.
    pub capacity: usize,
    /// The calls to `emit` that are waiting for room.
    pub waiting: usize,
    /// All values emitted.
    pub emitted: u64,
    /// Those of them that were emitted with no subscriber.
    pub unheard: u64,
    /// The values that readers of a lossy subject have missed, summed over the readers.
    pub lagged: u64,
    /// Whether the subject has had its terminal.
    pub closed: bool,
}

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
        wakers.drain(..).map(Some).for_each(wake);
        // The list goes back, so that a warm subject allocates nothing.
        let _smaller = mem::replace(&mut self.state.lock_busy().to_wake, wakers);
    }

    /// True for the first terminal, which is final.
    pub(super) fn end(&self, terminal: Terminal<E>) -> bool {
        let mut state = self.state.lock();
        if state.terminal.is_some() {
            return false;
        }
        state.terminal = Some(terminal);
        state.rouse_readers();
        while let Some((_, producer)) = state.queue.pop() {
            state.promised += 1;
            state.to_wake.push(producer);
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
        let not_yet_told: u64 = positions()
            .map(|position| floor.saturating_sub(position))
            .sum();
        SubjectStats {
            subscribers: state.cursors.len(),
            buffered: (state.log.tail() - slowest) as usize,
            capacity: state.capacity as usize,
            waiting: state.queue.len(),
            lagged: state.stats.lagged + not_yet_told,
            closed: state.terminal.is_some(),
            ..state.stats
        }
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
                self.promised += 1;
                self.to_wake
                    .extend(self.queue.pop().map(|(_, producer)| producer));
                continue;
            }
            if self.blockers == 0 {
                self.blockers = (self.cursors.iter())
                    .filter(|cursor| cursor.await_step_from(self.slowest))
                    .count();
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

    fn rouse_readers(&mut self) {
        self.alarms += 1;
        self.to_wake.extend(self.sleepers.drain());
    }
}
