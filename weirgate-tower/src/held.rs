//! A permit that knows how to count its work.

use std::task::{Context, Poll};

use weirgate::Admit;

/// A permit whose work counts as aborted, unless it is told otherwise before it is dropped.
pub(crate) struct Held<A: Admit> {
    /// `None` only during the drop.
    permit: Option<A::Permit>,
    is_completed: bool,
    is_failed: bool,
}

impl<A: Admit> Held<A> {
    pub(crate) fn new(permit: A::Permit) -> Self {
        Self {
            permit: Some(permit),
            is_completed: false,
            is_failed: false,
        }
    }

    /// Counts the work as completed, unless it fails.
    pub(crate) fn mark_completed(&mut self) {
        self.is_completed = true;
    }

    /// Undoes `mark_completed`.
    pub(crate) fn mark_aborted(&mut self) {
        self.is_completed = false;
    }

    pub(crate) fn mark_failed(&mut self) {
        self.is_failed = true;
    }

    /// Says what holds the permit, in warnings and dumps.
    pub(crate) fn labelled(mut self, label: Option<String>) -> Self {
        if let Some((permit, label)) = self.permit.as_mut().and_then(A::local_permit).zip(label) {
            permit.set_label(label);
        }
        self
    }

    /// See [`weirgate::Permit::poll_work`].
    pub(crate) fn poll_work<T>(
        &mut self,
        cx: &mut Context<'_>,
        poll: impl FnOnce(&mut Context<'_>) -> Poll<T>,
    ) -> Poll<T> {
        match self.permit.as_mut().and_then(A::local_permit) {
            Some(permit) => permit.poll_work(cx, poll),
            None => poll(cx),
        }
    }

    pub(crate) fn revoked(&self) -> A::Revoked {
        A::revoked(self.permit.as_ref().expect("held until the drop"))
    }
}

impl<A: Admit> Drop for Held<A> {
    fn drop(&mut self) {
        match self.permit.take() {
            Some(permit) if self.is_failed => A::fail(permit),
            Some(permit) if !self.is_completed => A::abort(permit),
            _ => {}
        }
    }
}
