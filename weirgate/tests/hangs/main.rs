//! Deadlocks, waiters that are not polled, stalls and dumps. The watchdog is on the real clock.
#![cfg(not(weirgate_loom))]

mod deadlocks;
mod dump;
mod events;
mod races;
mod stalls;
mod unpolled;
