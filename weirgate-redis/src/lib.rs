//! One [`weirgate`] limit for a whole fleet, on Redis or Valkey.
//!
//! ```no_run
//! use weirgate_redis::FleetLimiter;
//!
//! # async fn query() {}
//! # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! // 40 calls run at once over all processes, and 64 more may wait in each.
//! let fleet = FleetLimiter::connect("redis://127.0.0.1", "db", 40, 64).await?;
//! fleet.run(query()).await?;
//! # Ok(()) }
//! ```
//!
//! Each process is a *member*. It leases slots from the server, and hands them to its own callers
//! through an ordinary [`weirgate::Limiter`].

mod allowance;
mod builder;
mod error;
mod fleet;
#[cfg(feature = "metrics")]
mod gauges;
mod lease;
mod link;
mod member;
mod permit;
mod rate;
mod request;
mod script;
mod shared;

pub use builder::FleetBuilder;
pub use error::{ConnectError, FleetError};
pub use fleet::FleetLimiter;
pub use link::{Credentials, Deployment};
pub use permit::{Acquire, FleetPermit, Revoked};
pub use request::Request;
/// The version that [`Deployment::tls_config`] takes.
#[cfg(feature = "tls")]
pub use rustls;
pub use shared::FleetStatus;
