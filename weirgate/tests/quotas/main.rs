//! Rates, pauses, caps for each key and breakers.
#![cfg(not(weirgate_loom))]

mod breakers;
mod keys;
mod memory;
mod model;
mod races;
mod rates;
mod room;
mod starts;
#[allow(dead_code, reason = "shared with the other test binaries")]
#[path = "../api/support.rs"]
mod support;
mod together;
