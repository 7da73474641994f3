//! Tower layers on a [`weirgate::Limiter`], or on anything else that implements [`weirgate::Admit`].
//!
//! | Layer | For | A refusal is |
//! |---|---|---|
//! | [`OverloadLayer`] | HTTP and gRPC servers | a response: 503 or 429, with `Retry-After` |
//! | [`OutboundLayer`] | HTTP and gRPC clients | a [`LimitError`] |
//! | [`LimitLayer`] | any service | a [`LimitError`] |
//!
//! With the `axum` feature, `Connections` is a listener that holds a permit for each connection.
//! With `debug-page`, which is on by default, `DebugPage` serves [`weirgate::dump()`].
//!
//! ```
//! use axum::{Router, routing::get};
//! use weirgate::Limiter;
//! use weirgate_tower::OverloadLayer;
//!
//! let app: Router = Router::new()
//!     .route("/", get(async || "hello"))
//!     .layer(OverloadLayer::new(Limiter::new(8, 64)));
//! ```

mod call;
#[cfg(feature = "axum")]
mod connections;
#[cfg(feature = "debug-page")]
mod debug_page;
mod grpc;
mod held;
mod limit;
mod outbound;
mod overload;
mod retry_after;

use std::sync::{Mutex, MutexGuard, PoisonError};

#[cfg(feature = "axum")]
pub use connections::{Connection, Connections};
#[cfg(feature = "debug-page")]
pub use debug_page::DebugPage;
pub use limit::{Limit, LimitError, LimitFuture, LimitLayer};
pub use outbound::{Outbound, OutboundBody, OutboundFuture, OutboundLayer, host_key};
pub use overload::{
    ClientStalled, Overload, OverloadBody, OverloadFuture, OverloadLayer, PermitRevoked,
    RequestBody,
};
pub use retry_after::retry_after;

/// The same type as tower's `BoxError`.
type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// No user code runs under these locks, so a poisoned one is still sound.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
