//! The fleet's limit, against real servers on loopback.

mod log;
mod process;
mod proxy;
mod server;
mod support;
mod topology;

mod calls;
mod connecting;
mod failover;
mod faults;
mod layers;
mod refusals;
mod sharing;
