//! A limit on the open connections of an axum server.

mod connection;
mod listener;
mod room;

pub use connection::Connection;
pub use listener::Connections;
