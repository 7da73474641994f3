//! Bounded, structured concurrency for Tokio.
