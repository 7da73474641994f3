//! Deadlocks, waiters that are not polled, stalls and dumps. The watchdog is on the real clock.
#![cfg(not(weirgate_loom))]

mod deadlocks;
mod dump;
mod events;
mod nestings;
mod quotas;
mod races;
mod sites;
mod stalls;
mod unpolled;
