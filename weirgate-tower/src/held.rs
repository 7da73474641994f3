//! A permit that knows how to count its work.

use weirgate::Admit;

/// A permit whose work counts as aborted, unless it is told otherwise before it is dropped.
pub(crate) struct Held<A: Admit> {
    /// `None` only during the drop.
    permit: Option<A::Permit>,
    give_back: Option<fn(A::Permit)>,
}

impl<A: Admit> Held<A> {
    pub(crate) fn new(permit: A::Permit) -> Self {
        Self {
            permit: Some(permit),
            give_back: None,
        }
    }

    /// Counts the work as completed, unless it has failed.
    pub(crate) fn mark_completed(&mut self) {
        self.give_back.get_or_insert(drop);
    }

    pub(crate) fn mark_failed(&mut self) {
        self.give_back = Some(A::fail);
    }

    /// Listening takes the limiter's lock, so it is only for work that does not end at once.
    pub(crate) fn revoked(&self) -> A::Revoked {
        A::revoked(self.permit.as_ref().expect("held until the drop"))
    }
}

impl<A: Admit> Drop for Held<A> {
    fn drop(&mut self) {
        if let Some(permit) = self.permit.take() {
            self.give_back.unwrap_or(A::abort)(permit);
        }
    }
}
