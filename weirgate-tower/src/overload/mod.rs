//! A limit on an HTTP service, with refusals as responses.

mod body;
mod error;
mod future;
mod grpc;
mod layer;
mod policy;
mod sending;
mod service;
mod throughput;
mod watched;

pub use body::OverloadBody;
pub use error::PermitRevoked;
pub use future::OverloadFuture;
pub use layer::OverloadLayer;
pub use service::Overload;
