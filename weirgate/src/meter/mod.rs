//! Sends the figures of named things to the `metrics` facade.
//!
//! Each kind of thing lists its series in a [`Schema`]. Without the `metrics` feature no [`Meter`]
//! can exist, so the code that reports needs no `cfg` and compiles to nothing.

#[cfg(not(feature = "metrics"))]
mod disabled;
#[cfg(feature = "metrics")]
mod enabled;
#[cfg(feature = "metrics")]
mod handles;
mod schema;

#[cfg(not(feature = "metrics"))]
pub(crate) use disabled::Meter;
#[cfg(feature = "metrics")]
pub(crate) use enabled::Meter;
pub(crate) use schema::{ENDINGS, Metric, Schema};
