//! The connection to whichever server is the fleet's primary, made again whenever it is in doubt.
//!
//! A fleet's keys share one hash tag, so one server has them all. Scripts and subscriptions use one
//! connection to that server, because `PUBLISH` and `PUBSUB NUMSUB` count only a node's own clients.
//! The `redis` crate's Cluster client subscribes on any node. It and the Sentinel client also build
//! TLS from the process-wide provider. So the primary is found, and the socket opened, here.

mod checks;
mod cluster;
mod connection;
mod deployment;
mod dial;
mod error;
mod health;
mod locate;
mod node;
mod primary;
mod sentinel;
mod subscriber;
#[cfg(feature = "tls")]
mod tls;

pub use deployment::{Credentials, Deployment};
pub use error::ConnectError;
pub(crate) use primary::Primary;
pub(crate) use subscriber::Link;
