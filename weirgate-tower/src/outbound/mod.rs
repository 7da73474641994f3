//! A limit on an HTTP or gRPC client, which learns from the responses.

mod body;
mod future;
mod host;
mod layer;
mod service;
mod unread;
mod with_deadline;

pub use body::OutboundBody;
pub use future::OutboundFuture;
pub use host::host_key;
pub use layer::OutboundLayer;
pub use service::Outbound;
