//! What can go wrong with a fleet. No error holds the URL or its password.

use std::error::Error;
use std::fmt;

use weirgate::Rejected;

/// Why work under a fleet's limit has no value.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum FleetError {
    /// This member's queue refused the work, which never started.
    Rejected(Rejected),
    /// The lease could not be renewed, so the work was stopped partway.
    LeaseLost,
    /// The server cannot be reached, and the work never started.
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

impl Error for FleetError {}

impl From<Rejected> for FleetError {
    fn from(rejected: Rejected) -> Self {
        Self::Rejected(rejected)
    }
}

/// The URL is not valid, or the server could not be reached or refused this member.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ConnectError(pub(crate) String);

impl fmt::Display for ConnectError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "cannot join the fleet: {}", self.0)
    }
}

impl Error for ConnectError {}

impl From<redis::RedisError> for ConnectError {
    fn from(error: redis::RedisError) -> Self {
        let text = error.to_string();
        if error.code() == Some("NOAUTH") {
            return Self("the server needs a password, and the URL has none".to_owned());
        }
        // A server that does not know `HELLO` repeats its arguments, and one of them is the password.
        if text.contains("HELLO") {
            return Self("the server refused `HELLO`: Redis 6 or later is needed".to_owned());
        }
        Self(text)
    }
}
