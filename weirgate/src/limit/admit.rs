//! What middleware needs of a limiter, local or not.

use std::error::Error;
use std::time::Duration;

use super::claim::Claim;
use super::{Acquire, Limiter, Permit, Place, Revoked, Stats, Terms};
use crate::error::Rejected;

/// Something that admits work: a [`Limiter`], or a limit that is shared between processes.
pub trait Admit: Clone + Send + Sync + 'static {
    /// The right to run. Dropping it counts the work as completed.
    type Permit: Send + Sync + 'static;

    /// Why work was not admitted.
    type Error: Error + Send + Sync + 'static;

    /// The future of [`admit`](Self::admit).
    type Acquire: Future<Output = Result<Self::Permit, Self::Error>> + Send + 'static;

    /// The future of [`revoked`](Self::revoked).
    type Revoked: Future<Output = ()> + Send + 'static;

    /// Waits for a permit. It joins the queue when first polled, and leaves it when dropped.
    fn admit(&self, terms: Terms) -> Self::Acquire;

    /// Whether `error` says that the limiter itself is out of order, and not that there is too much
    /// work. Middleware then blames the server and not the caller. By default no error does.
    fn is_outage(_error: &Self::Error) -> bool {
        false
    }

    /// The reason in `error`, if it is a refusal. By default that is not known.
    fn rejected(_error: &Self::Error) -> Option<Rejected> {
        None
    }

    /// As [`Request::ready_in`](crate::Request::ready_in). By default there is nothing to wait for.
    fn ready_in(&self, _terms: Terms) -> Duration {
        Duration::ZERO
    }

    /// Resolves when the work under `permit` has to stop.
    fn revoked(permit: &Self::Permit) -> Self::Revoked;

    /// Gives the permit back, and counts its work as a failure.
    fn fail(permit: Self::Permit);

    /// Gives the permit back, and counts its work as stopped before its end.
    fn abort(permit: Self::Permit);

    /// Gives the permit back unused, for work that is not ready and will ask again. That counts as a
    /// wait that was given up. By default it is an `abort`, and the work comes back as a newcomer.
    fn set_aside(permit: Self::Permit) -> Place {
        Self::abort(permit);
        Place::default()
    }

    /// The [`Permit`] that is this one or is inside it, to [label](Permit::set_label) it and to
    /// [poll work](Permit::poll_work) under it. By default there is none.
    fn local_permit(_permit: &mut Self::Permit) -> Option<&mut Permit> {
        None
    }

    /// The limit on waits that was set for all work, if one was.
    fn max_wait(&self) -> Option<Duration>;

    /// A snapshot of the work in this process.
    fn stats(&self) -> Stats;
}

impl Admit for Limiter {
    type Permit = Permit;
    type Error = Rejected;
    type Acquire = Acquire;
    type Revoked = Revoked;

    #[track_caller]
    fn admit(&self, terms: Terms) -> Acquire {
        Acquire::new(Claim::new(self.shared.clone(), &terms))
    }

    fn rejected(error: &Rejected) -> Option<Rejected> {
        Some(*error)
    }

    fn ready_in(&self, terms: Terms) -> Duration {
        self.shared
            .inspect(|state| state.admission.ready_in(&terms))
    }

    fn revoked(permit: &Permit) -> Revoked {
        permit.revoked()
    }

    fn fail(permit: Permit) {
        permit.fail();
    }

    fn abort(permit: Permit) {
        permit.abort();
    }

    fn set_aside(permit: Permit) -> Place {
        permit.set_aside()
    }

    fn local_permit(permit: &mut Permit) -> Option<&mut Permit> {
        Some(permit)
    }

    fn max_wait(&self) -> Option<Duration> {
        self.shared.max_wait
    }

    fn stats(&self) -> Stats {
        Limiter::stats(self)
    }
}
