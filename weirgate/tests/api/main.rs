//! Tests of the public API.
mod shutdown;
