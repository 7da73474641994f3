//! A limit on running work, with a bounded queue in front of it.
//!
//! [`Limiter`] is the public face of a `Gate`, which is a `Ledger` under a lock. Two shortcuts go
//! round that lock: a `Loan` of free slots while nobody waits, and a `Lobby` for submitted work
//! while other jobs do.

mod adaptive;
mod admit;
mod builder;
mod claim;
mod drain;
mod effects;
mod extras;
mod fairness;
mod gate;
mod ledger;
mod limiter;
mod loan;
mod lobby;
#[cfg(feature = "metrics")]
mod meter;
mod permit;
mod queue;
mod request;
mod revocation;
mod run;
mod stats;
mod submit;
mod terms;
mod timers;
mod turn;
mod wait;

pub use admit::Admit;
pub use builder::LimiterBuilder;
pub use limiter::Limiter;
pub use permit::{Acquire, Permit, Revoked};
pub(crate) use queue::{Queue, Ticket};
pub use request::Request;
pub use run::{Run, TryRun};
pub use stats::{Stats, Totals};
pub use terms::{Priority, Terms};
pub(crate) use turn::Turn;
