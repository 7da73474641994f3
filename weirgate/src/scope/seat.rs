//! A child's slot in a limited scope, which it gives up while it waits for its siblings.
//!
//! A future that waits for the scope takes a [`Waiting`] from the child that is polling it. A child
//! that goes to sleep with one out lends its slot, and queues for it again before its next poll.

use std::cell::RefCell;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use crate::limit::{Limiter, Turn};
use crate::sync::per_thread;

/// Marks a child as waiting for its scope, for as long as it is kept.
pub(super) type Waiting = Arc<()>;

per_thread! {
    /// The children of limited scopes that are being polled, outermost first, by scope.
    static POLLED: RefCell<Vec<(usize, Option<Waiting>)>> = RefCell::new(Vec::new());
}

/// `None` unless a child of this scope is being polled, and the scope has a limit.
pub(super) fn waiting(scope: usize) -> Option<Waiting> {
    POLLED.with(|polled| {
        let mut polled = polled.borrow_mut();
        let (_, mark) = polled.iter_mut().rfind(|(id, _)| *id == scope)?;
        Some(mark.get_or_insert_default().clone())
    })
}

#[derive(Default)]
pub(super) struct Seat {
    /// A fork's slot. A spawned child's belongs to its job.
    own: Option<Turn>,
    is_lent: bool,
    returning: Option<Turn>,
    mark: Option<Waiting>,
}

impl Seat {
    pub(super) fn queued(limiter: &Limiter) -> Self {
        Self {
            own: Some(limiter.take_turn()),
            ..Self::default()
        }
    }

    /// Ready when the child may be polled.
    pub(super) fn poll_seated(&mut self, limiter: &Limiter, cx: &mut Context<'_>) -> Poll<()> {
        if let Some(own) = &mut self.own {
            ready!(own.poll(cx));
        }
        if self.is_lent {
            ready!((self.returning.get_or_insert_with(|| limiter.take_turn())).poll(cx));
            self.recall(limiter);
        }
        Poll::Ready(())
    }

    /// Runs the child's poll, which must not unwind.
    pub(super) fn poll_child<R>(
        &mut self,
        scope: usize,
        limiter: &Limiter,
        poll: impl FnOnce() -> Poll<R>,
    ) -> Poll<R> {
        POLLED.with(|polled| polled.borrow_mut().push((scope, self.mark.take())));
        let polled = poll();
        self.mark = POLLED.with(|polled| polled.borrow_mut().pop().and_then(|(_, mark)| mark));
        if polled.is_pending()
            && self
                .mark
                .as_ref()
                .is_some_and(|mark| Arc::strong_count(mark) > 1)
        {
            self.is_lent = true;
            limiter.lend_slot();
        }
        polled
    }

    /// Takes a lent slot back. The turn that was waited for keeps it from others until then.
    pub(super) fn recall(&mut self, limiter: &Limiter) {
        if std::mem::take(&mut self.is_lent) {
            limiter.recall_slot();
            self.returning = None;
        }
    }
}
