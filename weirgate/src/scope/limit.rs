//! A scope's limit: which children have a slot, and which wait for one.
//!
//! 1. A slot holds a stack of children. Each is always polled, and the slot is free once all of
//!    them have ended.
//! 2. While the child on top awaits a sibling that has not started, it lends the slot: that sibling
//!    starts on top of it. One that is not on top lends when it is again. In `ready`, a child
//!    awaits those that it has queued itself.
//! 3. While a slot is free, nobody is queued.

use std::collections::{BTreeSet, VecDeque};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll, Waker};

use foldhash::HashMap;
use smallvec::SmallVec;

use crate::context::Ancestry;
use crate::owner::Ending;
use crate::queue::{Queue, Ticket};
use crate::sync::{Mutex, register, wake};
use crate::task::{Hold, JobQueue, QueuedJob};
use crate::watch::probe::{self, Need, Waiting};

/// Names a child from its fork to its end.
pub(super) type ChildId = u64;

pub(super) struct Limit {
    id: u64,
    /// The children of other limited scopes that this scope is beneath.
    outer: Option<Arc<Ancestry>>,
    next_child: AtomicU64,
    /// What all who are queued wait for: the rest of the scope.
    pub(super) scope: OnceLock<Need>,
    state: Mutex<State>,
}

struct State {
    free: usize,
    is_closed: bool,
    queue: Queue<Waiter>,
    running: HashMap<ChildId, Running>,
}

enum Waiter {
    Fork(ChildId, Option<Waker>),
    Job(ChildId, QueuedJob),
    /// A call of `ready`. It takes no slot, and is over when it gets to the front.
    Ready(Option<Waker>),
}

#[derive(Default)]
struct Running {
    below: Option<ChildId>,
    above: Option<ChildId>,
    /// The waiters that it awaits. Some may have left the queue.
    awaited: BTreeSet<Ticket>,
    /// What it, and those it lent to, have queued. Some may have left the queue.
    forked: VecDeque<Ticket>,
}

/// Who is to go on once the lock is released. A change starts at most one child.
#[derive(Default)]
#[must_use]
struct Started {
    wakers: SmallVec<[Waker; 1]>,
    job: Option<QueuedJob>,
}

impl Started {
    #[inline]
    fn wake(mut self) -> Option<QueuedJob> {
        self.wakers.drain(..).for_each(|waker| wake(Some(waker)));
        self.job
    }

    #[inline]
    fn start(self) {
        if let Some(job) = self.wake() {
            job.spawn();
        }
    }
}

impl State {
    /// Puts a child that has left the queue on top of `below`, or else in a slot of its own.
    #[inline]
    fn run(&mut self, child: ChildId, below: Option<ChildId>) {
        if let Some(lender) = below.and_then(|below| self.running.get_mut(&below)) {
            lender.above = Some(child);
        }
        let running = Running {
            below,
            ..Running::default()
        };
        self.running.insert(child, running);
    }

    /// Ends a wait. True if the waiter has taken the slot.
    #[inline]
    fn serve(&mut self, waiter: Waiter, below: Option<ChildId>, started: &mut Started) -> bool {
        match waiter {
            Waiter::Ready(waker) => {
                started.wakers.extend(waker);
                return false;
            }
            Waiter::Fork(child, waker) => {
                self.run(child, below);
                started.wakers.extend(waker);
            }
            Waiter::Job(child, job) => {
                self.run(child, below);
                started.job = Some(job);
            }
        }
        true
    }

    /// Starts what `lender` awaits, if it is on top.
    fn lend(&mut self, lender: ChildId) -> Started {
        let mut started = Started::default();
        while let Some(running) = self.running.get_mut(&lender)
            && running.above.is_none()
            && let Some(&ticket) = running.awaited.first()
        {
            let next = match self.queue.get_mut(ticket) {
                // `ready` awaits what its own child has queued.
                Some(Waiter::Ready(_)) => self
                    .queue
                    .remove(running.forked.pop_front().unwrap_or(ticket)),
                _ => running
                    .awaited
                    .take(&ticket)
                    .and_then(|it| self.queue.remove(it)),
            };
            if let Some(waiter) = next {
                self.serve(waiter, Some(lender), &mut started);
            }
        }
        started
    }

    #[inline]
    fn end(&mut self, child: ChildId) -> Started {
        let Running {
            below,
            above,
            mut forked,
            ..
        } = self.running.remove(&child).expect("a child ends once");
        if let Some(upper) = above.and_then(|above| self.running.get_mut(&above)) {
            upper.below = below;
        }
        if let Some(lender) = below {
            self.running.entry(lender).and_modify(|it| {
                it.above = above;
                it.forked.append(&mut forked);
            });
            return self.lend(lender);
        }
        let mut started = Started::default();
        let mut is_taken = above.is_some();
        while !is_taken && let Some((_, waiter)) = self.queue.pop() {
            is_taken = self.serve(waiter, None, &mut started);
        }
        self.free += usize::from(!is_taken);
        started
    }
}

impl Limit {
    pub(super) fn new(limit: usize) -> Arc<Self> {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        Arc::new(Self {
            id: NEXT_ID.fetch_add(1, Ordering::Relaxed),
            outer: Ancestry::current().map(Arc::new),
            next_child: AtomicU64::new(0),
            scope: OnceLock::new(),
            state: Mutex::new(State {
                free: limit,
                is_closed: false,
                queue: Queue::default(),
                running: HashMap::default(),
            }),
        })
    }

    #[inline]
    pub(super) fn new_child(&self) -> ChildId {
        self.next_child.fetch_add(1, Ordering::Relaxed)
    }

    /// Polls `child` so that the work beneath it can find its slot.
    #[inline]
    pub(super) fn enter<R>(&self, child: ChildId, poll: impl FnOnce() -> R) -> R {
        let scope = self.id;
        let outer = self.outer.as_ref().map(Arc::downgrade).unwrap_or_default();
        Ancestry {
            scope,
            child,
            outer,
        }
        .enter(poll)
    }

    /// The child that the running code is beneath.
    #[inline]
    pub(super) fn current_child(&self) -> Option<ChildId> {
        Ancestry::child_of(self.id)
    }

    /// Starts or queues a child: a spawned one if there is a `job`. Gives its ticket if it waits.
    #[inline]
    pub(super) fn admit(&self, child: ChildId, job: Option<QueuedJob>) -> Option<Ticket> {
        let mut state = self.state.lock();
        if state.is_closed && job.is_some() {
            drop(state);
            return None;
        }
        if state.free == 0 {
            let waiter = job.map_or(Waiter::Fork(child, None), |job| Waiter::Job(child, job));
            let State { queue, running, .. } = &mut *state;
            let ticket = queue.push(waiter);
            if let Some(parent) = self.current_child().and_then(|it| running.get_mut(&it)) {
                parent.forked.push_back(ticket);
                while parent
                    .forked
                    .front()
                    .is_some_and(|&it| queue.get_mut(it).is_none())
                {
                    parent.forked.pop_front();
                }
            }
            return Some(ticket);
        }
        state.free -= 1;
        state.run(child, None);
        drop(state);
        if let Some(job) = job {
            job.spawn();
        }
        None
    }

    /// Drops the spawned children that are queued, now or later. Their slots may never come free.
    pub(super) fn close(&self) {
        let mut state = self.state.lock();
        state.is_closed = true;
        let jobs = state
            .queue
            .iter()
            .filter(|it| matches!(it.1, Waiter::Job(..)));
        let tickets = Vec::from_iter(jobs.map(|it| it.0));
        let _jobs = Vec::from_iter(tickets.into_iter().map(|it| state.queue.remove(it)));
        drop(state);
    }

    /// Queues a call of `ready`, unless there is room.
    #[inline]
    pub(super) fn queue_for_room(&self) -> Option<Ticket> {
        let mut state = self.state.lock();
        (state.free == 0).then(|| state.queue.push(Waiter::Ready(None)))
    }

    /// Ready once a fork or a call of `ready` has left the queue.
    pub(super) fn poll_served(&self, ticket: Ticket, cx: &mut Context<'_>) -> Poll<()> {
        let mut state = self.state.lock();
        let Some(Waiter::Fork(_, slot) | Waiter::Ready(slot)) = state.queue.get_mut(ticket) else {
            return Poll::Ready(());
        };
        let _stale = probe::with_real_waker(cx, |cx| register(slot, cx.waker()));
        drop(state);
        probe::note(cx, || self.scope.get().cloned());
        Poll::Pending
    }

    /// Takes a fork or a call of `ready` out of the queue. False if it had been served.
    pub(super) fn leave_queue(&self, ticket: Ticket) -> bool {
        let waiter = self.state.lock().queue.remove(ticket);
        waiter.is_some()
    }

    pub(super) fn end_fork(&self, child: ChildId) {
        let started = self.state.lock().end(child);
        started.start();
    }

    /// Says that `lender` has begun or ceased to await the waiter with `ticket`.
    pub(super) fn set_awaited(&self, lender: ChildId, ticket: Ticket, is_awaited: bool) {
        let mut state = self.state.lock();
        let Some(running) = state.running.get_mut(&lender) else {
            return;
        };
        match is_awaited {
            true => running.awaited.insert(ticket),
            false => running.awaited.remove(&ticket),
        };
        let started = state.lend(lender);
        drop(state);
        started.start();
    }
}

impl JobQueue for Limit {
    fn withdraw(&self, ticket: Ticket) -> Option<QueuedJob> {
        let waiter = self.state.lock().queue.remove(ticket);
        match waiter? {
            Waiter::Job(_, job) => Some(job),
            _ => unreachable!("the ticket is a job's"),
        }
    }

    fn release(&self, child: ChildId, _: Ending, _: &Hold, _: bool) -> Option<QueuedJob> {
        let started = self.state.lock().end(child);
        started.wake()
    }

    fn need(&self, _: Waiting) -> Need {
        self.scope.get().cloned().unwrap_or(Need::Unknown)
    }
}
