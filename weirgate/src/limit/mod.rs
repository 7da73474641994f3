//! A limit on running work, with a bounded queue in front of it.
//!
//! `Admission` is plain data that decides who starts. `State` adds who the waiters are, `Shared`
//! puts that under a lock, and [`Limiter`] is the public face. While nobody waits, free slots are in
//! `FastPermits`, where callers take them without the lock.

mod adaptive;
mod admission;
mod admit;
mod alarm;
mod builder;
mod claim;
mod deadlock;
mod drain;
mod fairness;
mod fast_permits;
mod grants;
mod job_list;
mod jobs;
mod limiter;
mod listing;
#[cfg(feature = "metrics")]
mod meter;
mod permit;
mod place;
mod quota;
mod request;
mod revocation;
mod run;
mod shared;
mod state;
mod stats;
mod supply;
mod tentative;
mod terms;
mod wait;
mod watch;

pub use admit::Admit;
pub use builder::LimiterBuilder;
pub use limiter::Limiter;
pub use permit::{Acquire, Permit, Revoked};
pub use place::Place;
pub use quota::{Breaker, Rate};
pub use request::Request;
pub use run::{Run, TryRun};
pub use stats::{Stats, Totals};
pub use supply::{Demand, Supply};
pub use tentative::{Pause, Tentative};
pub use terms::{Priority, Terms};
