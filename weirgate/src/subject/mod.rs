//! One stream of values for many readers: lossless by default, with an end that every reader sees.
//!
//! A [`Subject`] appends to a `Log`. Each [`Subscription`] copies from it in batches, and reports
//! what it has handed out through a `Cursor`, which is what holds producers back.

mod builder;
mod cursor;
mod emit;
mod error;
mod log;
mod meter;
mod monitor;
mod producer;
mod reader;
mod share;
mod shared;
mod stats;
mod subscription;

pub use builder::SubjectBuilder;
pub use emit::Emit;
pub use error::{Closed, RecvError, TryEmitError};
pub use producer::Subject;
pub use reader::Reader;
pub(crate) use share::share;
pub use share::share_while_read;
pub use stats::SubjectStats;
pub use subscription::Subscription;
