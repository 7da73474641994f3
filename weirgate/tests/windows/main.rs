//! The stream operators that need no clock and no task.

mod cases;
mod model;
mod promises;
#[allow(dead_code, reason = "shared with the other test binaries")]
#[path = "../api/support.rs"]
mod support;
