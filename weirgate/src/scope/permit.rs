//! What children, and those who await them, hold of a scope's [`Limit`].

use std::future::poll_fn;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use super::limit::{ChildId, Limit};
use crate::queue::Ticket;
use crate::sync::OnDrop;

/// A fork's place in the queue, and then its slot. A spawned child's belong to its job.
pub(super) struct ForkPermit {
    pub(super) child: ChildId,
    /// `None` once it is known to have started.
    pub(super) ticket: Option<Ticket>,
}

impl ForkPermit {
    #[inline]
    pub(super) fn poll(&mut self, limit: &Limit, cx: &mut Context<'_>) -> Poll<()> {
        if let Some(ticket) = self.ticket {
            ready!(limit.poll_served(ticket, cx));
            self.ticket = None;
        }
        Poll::Ready(())
    }

    pub(super) fn release(self, limit: &Limit) {
        if !self.ticket.is_some_and(|ticket| limit.leave_queue(ticket)) {
            limit.end_fork(self.child);
        }
    }
}

/// A wait for something in the queue. The child that the wait is beneath lends its slot to that.
pub(super) struct Awaiting {
    limit: Arc<Limit>,
    ticket: Ticket,
    lender: Option<ChildId>,
}

impl Awaiting {
    pub(super) fn new(limit: &Arc<Limit>, ticket: Ticket) -> Self {
        Self {
            limit: limit.clone(),
            ticket,
            lender: None,
        }
    }

    /// Call from each poll that has to wait, as a future may move from one child to another.
    /// A poll from outside the children, as of a shared handle, leaves the loan as it is.
    #[inline]
    pub(super) fn borrow_slot(&mut self) {
        self.set_lender(self.limit.current_child().or(self.lender));
    }

    #[inline]
    fn set_lender(&mut self, lender: Option<ChildId>) {
        let former = std::mem::replace(&mut self.lender, lender);
        if former != lender {
            for (child, is_awaited) in [(former, false), (lender, true)] {
                child.inspect(|&child| self.limit.set_awaited(child, self.ticket, is_awaited));
            }
        }
    }
}

impl Drop for Awaiting {
    #[inline]
    fn drop(&mut self) {
        self.set_lender(None);
    }
}

/// Waits until all who are queued now have started, and a slot has been free since.
pub(super) async fn wait_for_room(limit: &Arc<Limit>) {
    let Some(ticket) = limit.queue_for_room() else {
        return;
    };
    let leave = OnDrop(|| _ = limit.leave_queue(ticket));
    let mut awaiting = Awaiting::new(limit, ticket);
    poll_fn(|cx| {
        awaiting.borrow_slot();
        limit.poll_served(ticket, cx)
    })
    .await;
    std::mem::forget(leave);
}
