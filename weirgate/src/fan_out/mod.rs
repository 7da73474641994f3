//! Many calls at once in the caller's task: bounded, in order, and never left unpolled.

mod builder;
mod engine;
mod sink;
mod weights;
mod window;

pub use builder::{FanOut, Items, fan_out};
pub use engine::FanOutFuture;
pub use weights::Weighed;
pub(crate) use weights::Weights;
pub(crate) use window::{Shape, Window};

/// The types that tell the terminals of a [`FanOut`] apart in a [`FanOutFuture`]. They are inferred,
/// and seldom named.
pub mod terminal {
    pub use super::sink::{Collect, Fold, Plain, Try, ValueOnly, WithTotal};
}
