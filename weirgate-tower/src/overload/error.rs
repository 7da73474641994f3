//! Why a body was cut short.

use std::error::Error;
use std::fmt;

/// The error of an [`OverloadBody`](crate::OverloadBody) whose permit was revoked, as at the end of
/// a shutdown's grace.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct PermitRevoked;

impl fmt::Display for PermitRevoked {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("stopped: the permit was revoked")
    }
}

impl Error for PermitRevoked {}

/// The error of a body whose client stopped sending or reading while others waited. See
/// [`client_timeout`](crate::OverloadLayer::client_timeout).
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct ClientStalled;

impl fmt::Display for ClientStalled {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("stopped: the client stalled while others waited")
    }
}

impl Error for ClientStalled {}
