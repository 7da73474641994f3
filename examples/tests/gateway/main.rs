//! Runs the `gateway` example as a process, with clients on loopback.
#![cfg(unix)]

mod balancer;
mod connection;
mod lame_duck;
mod process;
mod rolling_restart;
