//! What can go wrong with a fleet. No error holds the URL or its password.

use std::error::Error;
use std::sync::Arc;
use std::{fmt, io};

use weirgate::Rejected;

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

/// The URL is not valid, or the server could not be reached or refused this member.
///
/// If the connection itself failed, the [`source`](Error::source) is an [`io::Error`]. A reply of the
/// server is never a source, since it can repeat the password. Two are equal when their messages are.
#[derive(Debug, Clone)]
pub struct ConnectError {
    pub(crate) reason: String,
    source: Option<Arc<io::Error>>,
}

impl ConnectError {
    fn new(reason: impl Into<String>, source: Option<io::Error>) -> Self {
        let (reason, source) = (reason.into(), source.map(Arc::new));
        Self { reason, source }
    }

    /// Whether the server is down or not ready, which passes, as opposed to refusing this member.
    #[allow(dead_code)]
    pub(crate) fn is_outage(&self) -> bool {
        self.source.is_some() || self.reason.contains("loading")
    }

    pub(crate) fn timed_out() -> Self {
        let source = io::ErrorKind::TimedOut.into();
        Self::new("the server did not answer in time", Some(source))
    }
}

impl PartialEq for ConnectError {
    fn eq(&self, other: &Self) -> bool {
        self.reason == other.reason
    }
}

impl Eq for ConnectError {}

impl fmt::Display for ConnectError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "cannot join the fleet: {}", self.reason)
    }
}

impl Error for ConnectError {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        Some(self.source.as_deref()?)
    }
}

impl From<redis::RedisError> for ConnectError {
    fn from(error: redis::RedisError) -> Self {
        let text = error.to_string();
        if error.code() == Some("NOAUTH") {
            return Self::new("the server needs a password, and the URL has none", None);
        }
        // A server that does not know `HELLO` repeats its arguments, and one of them is the password.
        if text.contains("HELLO") {
            return Self::new(
                "the server refused `HELLO`: Redis 6 or later is needed",
                None,
            );
        }
        Self::new(text, io_kind(&error).map(io::Error::from))
    }
}

/// Only the kind is kept, which can hold no text.
fn io_kind(error: &redis::RedisError) -> Option<io::ErrorKind> {
    let shared: &Arc<dyn Error + Send + Sync> = error.source()?.downcast_ref()?;
    shared.downcast_ref().map(io::Error::kind)
}
