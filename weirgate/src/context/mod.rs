//! What follows work wherever it runs: the `tracing` span, typed values, a deadline and a cancel
//! signal.
//!
//! Tasks, scope children, mapped items and pool jobs start with the context of the code that handed
//! them in. Shared and background work (a [`Deferred`](crate::Deferred), the child of a
//! [`TaskGroup`](crate::TaskGroup), a detached [`Task`](crate::Task)) keeps the span and the values
//! only. A bare `tokio::spawn` keeps nothing. Context that is not used costs no allocation.

mod cancellation;
mod captured;
mod current;
mod deadline;
mod signal;
mod snapshot;
mod value_set;
mod values;

pub(crate) use cancellation::Cancellation;
pub(crate) use captured::{Context, Fingerprint};
pub(crate) use current::Ancestry;
pub use deadline::deadline;
pub(crate) use deadline::{HoldIfLate, OwnDeadline};
pub use signal::{cancelled, is_cancelled};
pub use snapshot::Snapshot;
pub use values::{WithValue, get, with_value};
