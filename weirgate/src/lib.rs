//! Bounded, structured concurrency for Tokio.
//!
//! Every piece of work has a **bound**, an **owner** and an **end**.
//!
//! ```
//! use std::time::Duration;
//! use weirgate::Limiter;
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), weirgate::Rejected> {
//! let limiter = Limiter::new(8, 64); // 8 running, 64 waiting, the rest refused
//! let answer = limiter.run(async { 6 * 7 }).await?;
//! assert_eq!(answer, 42);
//!
//! let drained = limiter.shutdown(Duration::from_secs(5)).await;
//! assert!(drained.is_clean());
//! # Ok(()) }
//! ```
//!
//! | To | Use |
//! |---|---|
//! | bound the calls to a resource | [`Limiter`] |
//! | run a few things for one request | [`scope()`], [`first_success`], [`supervised`] |
//! | call for each of many items | [`fan_out`], [`FlowExt::map_concurrent`] |
//! | block or compute | [`Pool`] |
//! | own background work | [`TaskGroup`], [`Deferred`] |
//! | carry a deadline or a value along | [`timeout`], [`context`] |
//! | try again | [`Retry`], [`hedge`], [`retry_stream`] |
//! | shape a stream, or share it | [`FlowExt`], [`Subject`] |
//! | stop in order | [`Shutdown`] |
//! | see why something hangs | [`dump()`] |
//!
//! # Features
//!
//! - `rayon` (default): `Pool::cpu`.
//! - `signal` (default): `Shutdown::run_on_signal` and `shutdown::exit_on_signal`.
//! - `metrics`: shutdowns, and whatever has a name, report to the `metrics` facade.

/// Implements `Debug` for a type that holds the user's futures or closures, by its name alone.
macro_rules! opaque_debug {
    ($name:ident $(<$($parameter:tt),*>)?) => {
        impl $(<$($parameter),*>)? std::fmt::Debug for $name $(<$($parameter),*>)? {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.debug_struct(stringify!($name)).finish_non_exhaustive()
            }
        }
    };
}

mod budget;
mod clock;
pub mod context;
mod delays;
pub mod dump;
mod error;
mod fan_out;
mod group;
mod limit;
mod meter;
mod owner;
mod pool;
mod queue;
mod retry;
pub mod scope;
pub mod shutdown;
mod slots;
mod sparse;
pub mod stream;
mod subject;
mod sync;
mod task;
mod trampoline;
mod watch;

pub use dump::{Dump, dump};
pub use error::{DeadlineExceeded, Panic, Rejected, TaskError};
pub use fan_out::{FanOut, FanOutFuture, fan_out};
pub use group::{TaskGroup, TaskGroupBuilder};
pub use limit::{
    Acquire, Admit, Breaker, Demand, Limiter, LimiterBuilder, Pause, Permit, Place, Priority, Rate,
    Request, Revoked, Run, Stats, Supply, Tentative, Terms, Totals, TryRun,
};
pub use pool::{Pool, PoolBuilder, PoolRequest};
pub use retry::{
    Hedge, Retry, RetryBudget, RetryBudgetBuilder, RetryStream, Retrying, Tries, hedge,
    retry_stream,
};
pub use scope::{
    AllFailed, Child, FailFast, Gather, Outcome, Scope, Scoped, first_success, scope, supervised,
};
pub use shutdown::{Close, CloseError, Shutdown, ShutdownBuilder, ShuttingDown};
pub use stream::{FlowExt, Overflow, race_streams};
pub use subject::{
    Closed, Emit, Reader, RecvError, Subject, SubjectBuilder, SubjectStats, Subscription,
    TryEmitError, share_while_read,
};
pub use task::{
    Any, Deferred, Drained, Get, Race, Running, Task, Timeout, any, race, timeout, timeout_at, zip,
};
