//! The connection to whichever server is the fleet's primary, made again whenever it is in doubt.

mod connection;
mod dial;
mod health;
mod primary;
mod subscriber;

#[allow(unused_imports)]
pub(crate) use primary::Primary;
pub(crate) use subscriber::Link;
