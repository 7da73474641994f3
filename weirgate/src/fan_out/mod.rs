//! Many calls at once in the caller's task: bounded, in order, and never left unpolled.

mod builder;
mod engine;
mod sink;
mod weights;
mod window;

pub use builder::{FanOut, fan_out};
pub use engine::FanOutFuture;
pub use weights::Weighed;
pub(crate) use weights::Weights;
pub(crate) use window::{Shape, Window};
