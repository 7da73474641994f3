//! The handle to one child's value.

use std::mem;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use super::fork::{Delivery, Mailbox};
use super::permit::Awaiting;
use super::status::ScopeNode;
use crate::task::Task;

pub(super) enum Source<T> {
    Forked(Arc<Mailbox<T>>),
    /// The task, its scope, and what to give if the task has no value.
    Spawned(Task<Option<T>>, Arc<ScopeNode>, fn() -> Option<T>),
    /// There is no value, so the scope is stopping.
    Nothing(Arc<ScopeNode>),
    Spent,
}

/// A child of a scope. Await it for the child's value.
///
/// The scope owns the child, so dropping this does nothing. There is no error to handle here: if
/// the child of a [`scope`](crate::scope()) fails, the scope ends, and whoever awaits it is cancelled.
/// In the other two kinds of scope it gives `()` when the child has ended in any way.
///
/// # Panics
///
/// If it is carried out of a scope that failed, and awaited there.
pub struct Child<T> {
    source: Source<T>,
    /// Set if the child had to queue for a slot.
    awaiting: Option<Awaiting>,
}

impl<T> Child<T> {
    #[inline]
    pub(super) fn new(source: Source<T>, awaiting: Option<Awaiting>) -> Self {
        Self { source, awaiting }
    }

    /// Stops the child, unless it has ended. The scope goes on without it.
    pub fn cancel(mut self) {
        if let Source::Forked(mailbox) = mem::replace(&mut self.source, Source::Spent) {
            mailbox.cancel();
        }
    }

    #[inline]
    fn poll_delivery(&mut self, cx: &mut Context<'_>) -> Poll<Delivery<T>> {
        match &mut self.source {
            Source::Forked(mailbox) => mailbox.poll(cx),
            Source::Spawned(task, scope, fallback) => Pin::new(task).poll(cx).map(|outcome| {
                let value = outcome.unwrap_or(None).or_else(*fallback);
                value.ok_or_else(|| scope.clone())
            }),
            Source::Nothing(scope) => Poll::Ready(Err(scope.clone())),
            Source::Spent => panic!("`Child` polled after it ended"),
        }
    }
}

impl<T> Future for Child<T> {
    type Output = T;

    #[inline]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<T> {
        match self.poll_delivery(cx) {
            Poll::Ready(Ok(value)) => {
                (self.source, self.awaiting) = (Source::Spent, None);
                return Poll::Ready(value);
            }
            Poll::Ready(Err(scope)) => {
                let is_live = scope.add_orphan(cx.waker());
                assert!(
                    is_live,
                    "this `Child` has no value: its scope ended before it did"
                );
                self.source = Source::Nothing(scope);
            }
            Poll::Pending => {}
        }
        if let Some(awaiting) = &mut self.awaiting {
            awaiting.borrow_slot();
        }
        Poll::Pending
    }
}

impl<T> Drop for Child<T> {
    #[inline]
    fn drop(&mut self) {
        if let Source::Spawned(..) = self.source
            && let Source::Spawned(task, ..) = mem::replace(&mut self.source, Source::Spent)
        {
            task.detach();
        }
    }
}

opaque_debug!(Child<T>);
