//! The dump of live work, over HTTP.

mod format;
mod page;
mod service;

pub use service::DebugPage;
