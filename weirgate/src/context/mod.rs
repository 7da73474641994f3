//! What follows work wherever it runs: the `tracing` span, typed values, a deadline and a cancel
//! signal.
//!
//! Tasks, scope children, mapped items and pool jobs start with the context of the code that handed
//! them in. Shared and background work (a [`Deferred`](crate::Deferred), the child of a
//! [`TaskGroup`](crate::TaskGroup), a detached [`Task`](crate::Task)) keeps the span and the values
//! only. A bare `tokio::spawn` keeps nothing. Context that is not used costs no allocation.

mod bounds;
mod current;
mod lease;
mod owned;
mod owner;
mod signal;
mod values;

pub(crate) use bounds::{Bounds, Link, Signal};
pub(crate) use current::Context;
pub(crate) use lease::Lease;
pub(crate) use owned::{Owned, owned};
pub(crate) use owner::{Hold, Owner};
pub use signal::{cancelled, deadline, is_cancelled};
pub use values::{WithValue, get, with_value};
