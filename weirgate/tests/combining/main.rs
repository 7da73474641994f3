//! The operators that combine, flatten and read ahead.

mod fairness;
mod latest_state;
mod models;
mod on_ok;
mod read_ahead;
mod retry_stream;
#[allow(dead_code)]
#[path = "../api/support.rs"]
mod support;
mod timeline;
mod unbuffered;
