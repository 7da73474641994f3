//! A deadline and a cancel signal that work on other tasks can read.
//!
//! Like Tokio's `CancellationToken`s they form a tree. Unlike those, they can be taken back: a
//! timeout ends, and a detached task is cut from its caller.
//!
//! 1. Each keeps the sum of its own state and its parents', so a read costs the same at any depth.
//! 2. A change is pushed down as far as it makes a difference, and wakes the listeners on its way.
//! 3. A child may be locked while its parent is read, and never the other way round.

use std::mem;
use std::sync::{Arc, Weak};
use std::task::{Wake, Waker};

use smallvec::SmallVec;
use tokio::time::Instant;

use crate::clock::earliest;
use crate::queue::{Queue, Ticket};
use crate::sync::{AtomicBool, Mutex, Ordering, wake};

#[derive(Debug, Clone)]
pub(crate) struct Cancellation(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    // Copied from `sum`, so that the many children of a group need not lock it.
    has_deadline: AtomicBool,
    is_cancelled: AtomicBool,
    state: Mutex<State>,
}

#[derive(Debug)]
struct State {
    own: Status,
    sum: Status,
    parents: SmallVec<[Parent; 1]>,
    followers: Queue<Follower>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq)]
struct Status {
    deadline: Option<Instant>,
    is_cancelled: bool,
}

#[derive(Debug)]
struct Parent {
    of: Cancellation,
    ticket: Ticket,
    passes_signal: bool,
}

#[derive(Debug, Clone)]
enum Follower {
    Child(Weak<Shared>),
    Listener(Waker),
}

impl Cancellation {
    pub(crate) fn new(parent: Option<Self>, deadline: Option<Instant>) -> Self {
        let own = Status {
            deadline,
            is_cancelled: false,
        };
        let new = Self(Arc::new(Shared {
            has_deadline: AtomicBool::new(deadline.is_some()),
            is_cancelled: AtomicBool::new(false),
            state: Mutex::new(State {
                own,
                sum: own,
                parents: SmallVec::new(),
                followers: Queue::new(),
            }),
        }));
        if let Some(parent) = parent {
            new.change(|state| state.parents.push(new.link(parent, true)));
        }
        new
    }

    /// Also follows the deadline of `other`, and its signal if `passes_signal`.
    pub(super) fn and(self, other: Self, passes_signal: bool) -> Self {
        self.change(|state| state.parents.push(self.link(other, passes_signal)));
        self
    }

    /// Follows `parent` alone from now on.
    pub(crate) fn set_parent(&self, parent: Option<Self>) {
        let mut _former = SmallVec::new();
        self.change(|state| {
            let known = state.parents.first().map(|parent| &parent.of);
            if known != parent.as_ref() {
                _former = mem::take(&mut state.parents);
                _former.iter().for_each(Parent::unlink);
                state.parents.extend(parent.map(|it| self.link(it, true)));
            }
        });
    }

    pub(super) fn parent(&self) -> Option<Self> {
        Some(self.0.state.lock().parents.first()?.of.clone())
    }

    pub(crate) fn set_deadline(&self, deadline: Option<Instant>) {
        self.change(|state| state.own.deadline = deadline);
    }

    pub(crate) fn cancel(&self) {
        self.change(|state| state.own.is_cancelled = true);
    }

    /// A waker that cancels this.
    pub(crate) fn canceller(&self) -> Waker {
        self.0.clone().into()
    }

    #[inline]
    pub(crate) fn deadline(&self) -> Option<Instant> {
        let has_deadline = self.0.has_deadline.load(Ordering::Acquire);
        has_deadline.then(|| self.0.state.lock().sum.deadline)?
    }

    #[inline]
    pub(super) fn is_cancelled(&self) -> bool {
        self.0.is_cancelled.load(Ordering::Acquire)
    }

    fn link(&self, of: Self, passes_signal: bool) -> Parent {
        let child = Follower::Child(Arc::downgrade(&self.0));
        let ticket = of.0.state.lock().followers.push(child);
        Parent {
            of,
            ticket,
            passes_signal,
        }
    }

    fn change(&self, edit: impl FnOnce(&mut State)) {
        let mut to_tell = SmallVec::new();
        self.0.update(edit, &mut to_tell);
        let mut wakers = Vec::new();
        while let Some(follower) = to_tell.pop() {
            match follower {
                Follower::Child(child) => {
                    _ = child.upgrade().map(|it| it.update(|_| (), &mut to_tell))
                }
                Follower::Listener(waker) => wakers.push(waker),
            }
        }
        wakers.into_iter().rev().for_each(|waker| wake(Some(waker)));
    }
}

impl PartialEq for Cancellation {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Shared {
    fn update(&self, edit: impl FnOnce(&mut State), to_tell: &mut SmallVec<[Follower; 4]>) {
        let mut state = self.state.lock();
        edit(&mut state);
        let mut sum = state.own;
        for parent in &state.parents {
            let inherited = parent.of.0.state.lock().sum;
            sum.deadline = earliest(sum.deadline, inherited.deadline);
            sum.is_cancelled |= parent.passes_signal && inherited.is_cancelled;
        }
        if mem::replace(&mut state.sum, sum) != sum {
            let has_deadline = sum.deadline.is_some();
            self.has_deadline.store(has_deadline, Ordering::Release);
            self.is_cancelled.store(sum.is_cancelled, Ordering::Release);
            to_tell.extend(state.followers.iter().map(|(_, it)| it.clone()));
        }
    }
}

impl Wake for Shared {
    fn wake(self: Arc<Self>) {
        Cancellation(self).cancel();
    }
}

impl Parent {
    fn unlink(&self) {
        self.of.0.state.lock().followers.remove(self.ticket);
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        // A loop, because the last of a line of tasks may keep all of its ancestors alive.
        let mut parents = mem::take(&mut self.state.get_mut().parents);
        while let Some(parent) = parents.pop() {
            parent.unlink();
            if let Some(mut last) = Arc::into_inner(parent.of.0) {
                parents.append(&mut last.state.get_mut().parents);
            }
        }
    }
}

/// A future's place among the listeners of a [`Cancellation`].
#[derive(Debug, Default)]
pub(crate) struct Listener(Option<(Cancellation, Ticket)>);

impl Listener {
    /// Has each change of `to` wake `waker`. Read `to` after this call.
    pub(super) fn listen(&mut self, to: Cancellation, waker: &Waker) {
        let mut state = to.0.state.lock();
        if let Some((known, ticket)) = &self.0
            && *known == to
            && let Some(Follower::Listener(known)) = state.followers.get_mut(*ticket)
            && known.will_wake(waker)
        {
            return;
        }
        let ticket = state.followers.push(Follower::Listener(waker.clone()));
        drop(state);
        *self = Self(Some((to, ticket)));
    }
}

impl Drop for Listener {
    #[inline]
    fn drop(&mut self) {
        if let Some((to, ticket)) = &self.0 {
            let _waker = to.0.state.lock().followers.remove(*ticket);
        }
    }
}
