//! A limit on any service, with refusals as errors.

mod error;
mod future;
mod layer;
mod service;

pub use error::LimitError;
pub use future::LimitFuture;
pub use layer::LimitLayer;
pub use service::Limit;
