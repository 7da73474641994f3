//! A limit on running work, with a bounded queue in front of it.
//!
//! [`Limiter`] is the public face of a `Gate`, which is a `Ledger` under a lock. Two shortcuts go
//! round that lock: a `Loan` of free slots while nobody waits, and a `Lobby` for submitted work
//! while many do.

mod builder;
mod claim;
mod drain;
mod effects;
mod gate;
mod ledger;
mod limiter;
mod loan;
mod lobby;
mod permit;
mod queue;
mod run;
mod stats;
mod submit;
mod turn;

pub use builder::LimiterBuilder;
pub use limiter::Limiter;
pub use permit::{Acquire, Permit, Revoked};
pub(crate) use queue::{Queue, Ticket};
pub use run::{Run, TryRun};
pub use stats::{Stats, Totals};
pub(crate) use turn::Turn;
