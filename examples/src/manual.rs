//! Makes the Rust blocks of the manual into doctests. Each page under `docs/` gets a line here.

#[cfg(doctest)]
#[doc = include_str!("../../README.md")]
struct Readme;

#[cfg(doctest)]
#[doc = include_str!("../../docs/shutdown.md")]
struct Shutdown;
