//! A permit that knows how to count its work.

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

    pub(crate) fn mark_failed(&mut self) {
        self.is_failed = true;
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
