//! Weights, priorities, fair keys, retries, errors and metrics.
#![cfg(not(weirgate_loom))]

mod errors;
mod fair_model;
mod fairness;
mod groups;
mod hedge;
#[cfg(feature = "metrics")]
mod idle_series;
#[cfg(feature = "metrics")]
mod metrics;
mod nested_retries;
mod retry;
mod retry_loops;
#[allow(dead_code, reason = "shared with the other test binaries")]
#[path = "../api/support.rs"]
mod support;
#[path = "../subject/warnings.rs"]
mod warnings;
