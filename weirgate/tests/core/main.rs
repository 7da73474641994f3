//! Deadlines, a scope's limit, scheduling, unread failures and large futures, through every call.
#![cfg(not(weirgate_loom))]

mod deadlines;
mod deferred;
mod endings;
mod failures;
mod large_futures;
mod scheduling;
mod scope_limit;
#[allow(dead_code, reason = "shared with the other test binaries")]
#[path = "../api/support.rs"]
mod support;
mod ways;
