//! One stream of values for many readers: lossless by default, with an end that every reader sees.
//!
//! A [`Subject`] appends to a `Log`. Each [`Subscription`] copies from it in batches, and reports
//! what it has handed out through a `Cursor`, which is what holds producers back.

mod builder;
mod cursor;
mod emit;
mod error;
mod hub;
mod log;
mod producer;
mod share;
mod subscription;

pub use builder::SubjectBuilder;
pub use emit::Emit;
pub use error::{Closed, RecvError, TryEmitError};
pub use hub::SubjectStats;
pub use producer::{Reader, Subject};
pub(crate) use share::share;
pub use subscription::Subscription;
