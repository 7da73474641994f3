//! Why a body was cut short.

use std::error::Error;
use std::fmt;

use http::StatusCode;
use weirgate::DeadlineExceeded;

use crate::BoxError;

/// The error of an [`OverloadBody`](crate::OverloadBody) or an [`OutboundBody`](crate::OutboundBody)
/// whose permit was revoked, as at the end of a shutdown's grace.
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

/// What ends a request before its handler or its body does.
#[derive(Clone, Copy)]
pub(super) enum Cut {
    Revoked,
    Stalled,
    Late,
}

impl Cut {
    pub(super) fn status(self) -> StatusCode {
        match self {
            Self::Revoked => StatusCode::SERVICE_UNAVAILABLE,
            Self::Stalled => StatusCode::REQUEST_TIMEOUT,
            Self::Late => StatusCode::GATEWAY_TIMEOUT,
        }
    }

    pub(super) fn error(self) -> BoxError {
        match self {
            Self::Revoked => PermitRevoked.into(),
            Self::Stalled => ClientStalled.into(),
            Self::Late => DeadlineExceeded.into(),
        }
    }
}
