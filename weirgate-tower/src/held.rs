//! A permit that knows how to count its work.

use weirgate::Admit;

/// A permit whose work counts as aborted, unless it is told otherwise before it is dropped.
pub(crate) struct Held<A: Admit> {
    /// `None` only during the drop.
    permit: Option<A::Permit>,
    ending: Ending,
}

#[derive(PartialEq)]
enum Ending {
    Aborted,
    Completed,
    Failed,
}

impl<A: Admit> Held<A> {
    pub(crate) fn new(permit: A::Permit) -> Self {
        Self {
            permit: Some(permit),
            ending: Ending::Aborted,
        }
    }

    /// Counts the work as completed, unless it has failed.
    pub(crate) fn mark_completed(&mut self) {
        if self.ending != Ending::Failed {
            self.ending = Ending::Completed;
        }
    }

    pub(crate) fn mark_failed(&mut self) {
        self.ending = Ending::Failed;
    }

    pub(crate) fn revoked(&self) -> A::Revoked {
        A::revoked(self.permit.as_ref().expect("held until the drop"))
    }
}

impl<A: Admit> Drop for Held<A> {
    fn drop(&mut self) {
        if let Some(permit) = self.permit.take() {
            match self.ending {
                Ending::Aborted => A::abort(permit),
                Ending::Completed => drop(permit),
                Ending::Failed => A::fail(permit),
            }
        }
    }
}
