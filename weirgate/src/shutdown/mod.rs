//! Ordered shutdown: stop the producers, then close each resource after everything that uses it.
//!
//! [`Shutdown`] is the orderly, asynchronous way out, and gives a [`Report`]. [`at_exit`] is the
//! synchronous net under it, for what must be undone even when `main` panics.

mod at_exit;
mod budget;
mod builder;
mod coordinator;
#[cfg(all(feature = "signal", unix))]
mod exit_on_signal;
mod isolate;
#[cfg(feature = "metrics")]
mod meter;
mod registry;
mod report;
mod resource;
#[cfg(feature = "signal")]
mod signal;
mod step;
mod table;
mod unless;

pub use at_exit::{ExitHook, at_exit, at_exit_shared};
pub use builder::ShutdownBuilder;
pub use coordinator::Shutdown;
#[cfg(all(feature = "signal", unix))]
pub use exit_on_signal::exit_on_signal;
pub use registry::ShuttingDown;
pub use report::{Report, Step, StepOutcome};
pub use resource::{Close, CloseError, CloseResult, Resource};
