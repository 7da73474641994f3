//! Admitted work that does without its slot for a while.

use std::sync::Arc;

use super::shared::Shared;
use super::terms::Terms;

/// What work keeps of a limiter while it is [set aside](crate::Admit::set_aside).
///
/// A drain waits for it as for running work. With [`Terms::returning`](crate::Terms::returning) it
/// queues again, though the queue be full or the limiter closed, until a shutdown's grace has ended.
/// So bound how many there are. Once queued it is like any waiter: a fair queue may evict it, and a
/// shutdown cancel it. The default one belongs to no limiter.
#[derive(Default)]
#[must_use = "the place is given up when this is dropped"]
pub struct Place(Option<Arc<Shared>>);

impl Place {
    pub(super) fn new(shared: Arc<Shared>) -> Self {
        shared.edit(|state, _| state.admission.set_aside += 1);
        Self(Some(shared))
    }
}

impl Terms {
    /// For work that comes back to `place`. Keep that until the work has its permit.
    pub fn returning(mut self, place: &Place) -> Self {
        self.is_returning = place.0.is_some();
        self
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        if let Some(shared) = &self.0 {
            shared.edit(|state, _| state.admission.set_aside -= 1);
        }
    }
}

opaque_debug!(Place);
