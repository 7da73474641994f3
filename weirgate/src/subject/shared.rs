//! What a subject's producers and readers share.
//!
//! 1. Unless the subject is lossy, no reader is more than `capacity` behind, counting the places
//!    reserved for producers that have been woken.
//! 2. While a producer is queued, someone will look for room again: the last of the `blockers` to
//!    advance or leave, or a producer that has a reservation.
//! 3. Nothing is emitted once the subject has ended, and readers see that only at the end of the log.
//! 4. The cursors are searched only if one of the slowest readers may have advanced or left.

use std::collections::VecDeque;
use std::mem;
use std::sync::Arc;
use std::task::Waker;

use slab::Slab;
use tokio::sync::Notify;

use super::cursor::{Cursor, Cursors};
use super::log::{Log, Removed};
use super::meter::{Reported, report};
use super::monitor::Monitor;
use super::{RecvError, SubjectStats};
use crate::queue::Queue;
use crate::sparse::{is_sparse, shrink_if_sparse};
use crate::sync::{AtomicBool, AtomicU64, AtomicUsize, Gap, Mutex, MutexGuard, Ordering, wake};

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
    /// Fires at each subscription, when the last reader leaves and when the subject ends.
    changed: Notify,
    /// Outside the lock, as a value that is cloned under it may hold a producer.
    pub(super) producers: AtomicUsize,
    _gap: Gap,
    /// Readers of a lossy subject have lost all values below this one, even those they have copied.
    pub(super) floor: AtomicU64,
    /// Written under the lock, for a feed that asks before each value.
    pub(super) has_readers: AtomicBool,
    pub(super) monitor: Arc<Monitor>,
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
    to_wake: VecDeque<Waker>,
    /// Someone may be waiting for `changed`.
    is_watched: bool,
    pub(super) stats: SubjectStats,
    /// `None` without a meter.
    reported: Option<Box<Reported>>,
}

impl<T, E> Shared<T, E> {
    pub(super) fn new(log: Log<T>, monitor: Arc<Monitor>) -> Self {
        let state = State {
            log,
            capacity: monitor.capacity as u64,
            is_lossy: monitor.is_lossy,
            completion: None,
            cursors: Cursors::default(),
            slowest: 0,
            reader_wakers: Slab::new(),
            generation: 0,
            queue: Queue::default(),
            reserved: 0,
            blockers: 0,
            to_wake: VecDeque::new(),
            is_watched: false,
            stats: SubjectStats::default(),
            reported: monitor.meter.clone().map(Reported::new).map(Box::new),
        };
        let shared = Self {
            state: Mutex::new(state),
            changed: Notify::new(),
            producers: AtomicUsize::new(1),
            _gap: Gap::default(),
            floor: AtomicU64::new(0),
            has_readers: AtomicBool::new(false),
            monitor,
        };
        if shared.monitor.meter.is_some() {
            shared.unlock(shared.state.lock());
        }
        shared
    }

    /// Appends a value for which there is room.
    #[inline]
    pub(super) fn push(&self, mut state: MutexGuard<'_, State<T, E>>, value: T) {
        let mut removed = Removed::default();
        let has_readers = !state.cursors.is_empty();
        state.log.push(value, has_readers, &mut removed);
        self.monitor.set_tail(state.log.tail());
        state.stats.emitted += 1;
        state.stats.unheard += u64::from(!has_readers);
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
        if cfg!(feature = "metrics") && state.reported.is_some() {
            self.unlock_and_report(state);
        } else if !state.to_wake.is_empty() {
            self.unlock_and_wake(state);
        }
    }

    #[inline(never)]
    fn unlock_and_report(&self, mut state: MutexGuard<'_, State<T, E>>) {
        let change = state.take_change();
        match state.to_wake.is_empty() {
            true => drop(state),
            false => self.unlock_and_wake(state),
        }
        if let (Some(meter), Some([before, after])) = (&self.monitor.meter, &change) {
            report(meter, before, after);
        }
    }

    /// As [`unlock`](Self::unlock), after a producer has joined the queue or left it unserved.
    pub(super) fn unlock_after_queueing(&self, mut state: MutexGuard<'_, State<T, E>>) {
        state.serve_producers();
        self.monitor.set_waiting(state.queue.len());
        self.unlock(state);
    }

    fn unlock_and_wake(&self, mut state: MutexGuard<'_, State<T, E>>) {
        // Any producer that was served is among those to wake.
        self.monitor.set_waiting(state.queue.len());
        if state.to_wake.len() == 1 {
            let waker = state.to_wake.pop_front();
            drop(state);
            return wake(waker);
        }
        let mut wakers = mem::take(&mut state.to_wake);
        drop(state);
        for waker in wakers.drain(..) {
            wake(Some(waker));
        }
        shrink_if_sparse(&mut wakers);
        // The list goes back, so that a warm subject allocates nothing.
        let _smaller = mem::replace(&mut self.state.lock().to_wake, wakers);
    }

    /// As [`unlock`](Self::unlock), after a change that [`wait_for`](Self::wait_for) may await.
    pub(super) fn unlock_and_notify(&self, mut state: MutexGuard<'_, State<T, E>>) {
        self.has_readers
            .store(!state.cursors.is_empty(), Ordering::Relaxed);
        let is_watched = mem::take(&mut state.is_watched);
        self.unlock(state);
        if is_watched {
            self.changed.notify_waiters();
        }
    }

    /// Waits until `check` gives a value. It is asked again whenever `changed` fires.
    pub(super) async fn wait_for<R>(&self, check: impl Fn(&State<T, E>) -> Option<R>) -> R {
        tokio::task::coop::consume_budget().await;
        loop {
            let changed = self.changed.notified();
            {
                let mut state = self.state.lock();
                if let Some(value) = check(&state) {
                    return value;
                }
                state.is_watched = true;
            }
            changed.await;
        }
    }

    /// Ends the subject. False if it has ended already.
    pub(super) fn end(&self, completion: Completion<E>) -> bool {
        let mut state = self.state.lock();
        if state.completion.is_some() {
            return false;
        }
        state.completion = Some(completion);
        self.monitor.note_end();
        state.wake_readers();
        while !state.queue.is_empty() {
            state.reserve_for_next();
        }
        self.unlock_and_notify(state);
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

impl<T: Clone, E> Shared<T, E> {
    #[inline]
    pub(super) fn latest(&self) -> Option<T> {
        let mut removed = Removed::default();
        let mut state = self.state.lock();
        state.log.trim(&mut removed);
        state.log.history().next_back().cloned()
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
        self.fits() || self.look_for_room()
    }

    #[inline]
    fn fits(&self) -> bool {
        self.log.tail() - self.slowest + self.reserved < self.capacity
    }

    /// What the meter was last told, and what it is to be told now.
    fn take_change(&mut self) -> Option<[SubjectStats; 2]> {
        let (reported, tail) = (self.reported.as_mut()?, self.log.tail());
        let slowest = reported.slowest(&self.cursors, tail, self.reader_wakers.len());
        let now = SubjectStats {
            subscribers: self.cursors.len(),
            buffered: (tail - slowest).min(self.capacity) as usize,
            capacity: self.capacity as usize,
            waiting: self.queue.len(),
            ..self.stats
        };
        Some([reported.replace(now), now])
    }

    /// Finds the slowest readers. If they leave no room, asks them to report their next advance.
    fn look_for_room(&mut self) -> bool {
        // With no reader behind, it is reservations that fill the capacity.
        while self.blockers == 0 && self.slowest < self.log.tail() {
            let positions = self.cursors.iter().map(Cursor::position);
            self.slowest = positions.min().unwrap_or(self.log.tail());
            if self.fits() {
                return true;
            }
            for cursor in self.cursors.iter() {
                self.blockers += usize::from(cursor.await_advance_from(self.slowest));
            }
        }
        false
    }

    /// Reserves the free room for queued producers.
    pub(super) fn serve_producers(&mut self) {
        while !self.queue.is_empty() && self.has_room() {
            self.reserve_for_next();
        }
    }

    pub(super) fn remove_reader(&mut self, cursor: &Cursor) {
        self.cursors.remove(cursor);
        if is_sparse::<Waker>(self.cursors.len(), self.reader_wakers.capacity()) {
            // A slab cannot move its entries, so those who still wait come back to a new one.
            self.wake_readers();
            self.reader_wakers = Slab::new();
        }
        self.unblock(cursor);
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
            self.to_wake.push_back(producer);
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
