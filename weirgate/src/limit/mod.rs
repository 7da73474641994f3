//! A limit on running work, with a bounded queue in front of it.
//!
//! [`Limiter`] is the public face of a `Gate`: a `Ledger` under a lock, and a `Loan` of its free
//! slots that callers use without the lock while nobody waits.

mod builder;
mod claim;
mod drain;
mod gate;
mod ledger;
mod limiter;
mod loan;
mod permit;
mod queue;
mod run;
mod stats;
mod submit;

pub use builder::LimiterBuilder;
pub use limiter::Limiter;
pub use permit::{Acquire, Permit, Revoked};
pub use run::{Run, TryRun};
pub use stats::{Stats, Totals};
