//! Tests of the stream operators that deal in time.
#![cfg(not(weirgate_loom))]

mod batch;
mod cases;
mod model;
mod polling;
mod sample;
#[allow(dead_code, reason = "shared with the other test binaries")]
#[path = "../api/support.rs"]
mod support;
mod timeline;
