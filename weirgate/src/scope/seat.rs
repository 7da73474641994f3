//! A child's slot in a limited scope, which it gives up while it waits for its siblings.
//!
//! A future that waits for the scope leaves a [`Waiting`] with the child that polls it. That alone
//! proves little: the child may have stopped polling the future and kept it, as after
//! `timeout(d, &mut sibling)`. So the seat wakes the future, and lends the slot only if that poll
//! leaves a `Waiting` again. The child queues for its slot before it is polled next.

use std::cell::RefCell;
use std::mem;
use std::sync::{Arc, Weak};
use std::task::{Context, Poll, Waker, ready};

use super::status::Status;
use crate::limit::Turn;
use crate::sync::per_thread;

/// The waker of a future that waits for its scope. `None` if the wait needs no proof.
pub(super) type Waiting = Arc<Option<Waker>>;

type Waits = Vec<Weak<Option<Waker>>>;

/// The children of limited scopes that are being polled, outermost first.
struct Polled {
    scopes: Vec<usize>,
    /// The waits that they have left so far, each with its child's place in `scopes`.
    waits: Vec<(usize, Weak<Option<Waker>>)>,
}

per_thread! {
    static POLLED: RefCell<Polled> = RefCell::new(Polled {
        scopes: Vec::new(),
        waits: Vec::new(),
    });
}

impl Polled {
    /// Ends the poll of the innermost child, and gives the waits that it has left.
    fn pop(&mut self) -> Waits {
        self.scopes.pop();
        let innermost = self.scopes.len();
        let own = self.waits.extract_if(.., |(child, _)| *child == innermost);
        own.map(|(_, wait)| wait).collect()
    }

    /// As `pop`, unless some child has left a wait.
    #[inline]
    fn try_pop(&mut self) -> bool {
        self.waits.is_empty() && self.scopes.pop().is_some()
    }
}

/// `None` unless a child of this scope is being polled, and the scope has a limit.
pub(super) fn waiting(scope: usize, waker: Option<&Waker>) -> Option<Waiting> {
    POLLED.with(|polled| {
        let mut polled = polled.borrow_mut();
        let child = polled.scopes.iter().rposition(|id| *id == scope)?;
        let waiting = Arc::new(waker.cloned());
        polled.waits.push((child, Arc::downgrade(&waiting)));
        Some(waiting)
    })
}

/// Unallocated for a child that has no turn of its own and has never waited.
#[derive(Default)]
pub(super) struct Seat(Option<Box<Turns>>);

#[derive(Default)]
struct Turns {
    /// A fork's slot. A spawned child's belongs to its job.
    own: Option<Turn>,
    is_lent: bool,
    returning: Option<Turn>,
    /// Waits that may still go on, newest last.
    waits: Waits,
    is_asking: bool,
}

impl Seat {
    #[inline]
    pub(super) fn for_fork(status: &Status) -> Self {
        Self(status.is_limited.then(|| {
            Box::new(Turns {
                own: Some(status.limiter().take_turn()),
                ..Turns::default()
            })
        }))
    }

    /// Ready when the child may be polled.
    #[inline]
    pub(super) fn poll_seated(&mut self, status: &Status, cx: &mut Context<'_>) -> Poll<()> {
        match &mut self.0 {
            Some(turns) => turns.poll(status, cx),
            None => Poll::Ready(()),
        }
    }

    /// Runs the child's poll, which must not unwind.
    #[inline]
    pub(super) fn poll_child<R>(
        &mut self,
        status: &Status,
        child: &Waker,
        poll: impl FnOnce() -> Poll<R>,
    ) -> Poll<R> {
        if !status.is_limited {
            return poll();
        }
        POLLED.with(|polled| polled.borrow_mut().scopes.push(status.id()));
        let polled = poll();
        if self.0.is_none() && POLLED.with(|polled| polled.borrow_mut().try_pop()) {
            return polled;
        }
        let waits = POLLED.with(|polled| polled.borrow_mut().pop());
        if polled.is_pending() && (self.0.is_some() || !waits.is_empty()) {
            let turns = self.0.get_or_insert_default();
            turns.lend_if_waiting(waits, status, child);
        }
        polled
    }

    #[inline]
    pub(super) fn leave(&mut self, status: &Status) {
        if let Some(mut turns) = self.0.take() {
            turns.recall(status);
        }
    }
}

impl Turns {
    fn poll(&mut self, status: &Status, cx: &mut Context<'_>) -> Poll<()> {
        if let Some(own) = &mut self.own {
            ready!(own.poll(cx));
        }
        if self.is_lent {
            let take_turn = || status.limiter().take_turn();
            ready!(self.returning.get_or_insert_with(take_turn).poll(cx));
            self.recall(status);
        }
        Poll::Ready(())
    }

    fn lend_if_waiting(&mut self, new_waits: Waits, status: &Status, child: &Waker) {
        let was_asking = mem::take(&mut self.is_asking);
        let mut live = new_waits.iter().filter_map(Weak::upgrade);
        let is_proven = live.any(|wait| was_asking || wait.is_none());
        if self.waits.len() == self.waits.capacity() {
            self.waits.retain(|wait| wait.strong_count() > 0);
        }
        self.waits.extend(new_waits);
        if is_proven {
            self.is_lent = true;
            return status.limiter().lend_slot();
        }
        while let Some(wait) = self.waits.pop() {
            if let Some(Some(waker)) = wait.upgrade().as_deref() {
                self.is_asking = true;
                waker.wake_by_ref();
                // The waker may be that of a combinator that is gone.
                return child.wake_by_ref();
            }
        }
    }

    /// Takes a lent slot back. The turn that was waited for keeps it from others until then.
    fn recall(&mut self, status: &Status) {
        if mem::take(&mut self.is_lent) {
            status.limiter().recall_slot();
            self.returning = None;
        }
    }
}
