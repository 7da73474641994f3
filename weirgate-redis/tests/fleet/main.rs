//! The fleet's limit, against real servers on loopback.

mod process;
mod proxy;
mod server;
mod support;

mod calls;
mod connecting;
mod faults;
mod layers;
mod sharing;
