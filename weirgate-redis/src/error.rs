//! What can go wrong with a fleet.

use std::error::Error;
use std::fmt;

use weirgate::Rejected;

pub use crate::link::ConnectError;

/// Why work under a fleet's limit has no value.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum FleetError {
    /// This member's queue refused the work, which never started.
    Rejected(Rejected),
    /// The lease could not be renewed, so the work was stopped partway.
    LeaseLost,
    /// The server cannot be reached, and the work never started. It is counted as
    /// [`Rejected::Unavailable`], which is never inside [`Rejected`](Self::Rejected).
    Unavailable,
}

impl fmt::Display for FleetError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Rejected(rejected) => rejected.fmt(f),
            Self::LeaseLost => f.write_str("stopped: the fleet's lease could not be renewed"),
            Self::Unavailable => f.write_str("rejected: the fleet's server cannot be reached"),
        }
    }
}

impl Error for FleetError {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        match self {
            Self::Rejected(rejected) => Some(rejected),
            Self::LeaseLost | Self::Unavailable => None,
        }
    }
}

impl From<Rejected> for FleetError {
    fn from(rejected: Rejected) -> Self {
        match rejected {
            Rejected::Unavailable => Self::Unavailable,
            _ => Self::Rejected(rejected),
        }
    }
}
