//! Why the server cannot be used. No error holds the URL or its password.

use std::error::Error;
use std::sync::Arc;
use std::{fmt, io};

/// The URL is not valid, or the server could not be reached or refused this member.
///
/// If the connection itself failed, the [`source`](Error::source) is an [`io::Error`]. A reply of the
/// server is never a source, since it can repeat the password. Two are equal when their messages are.
#[derive(Debug, Clone)]
pub struct ConnectError {
    pub(crate) reason: String,
    pub(crate) remedy: Remedy,
    is_outage: bool,
    source: Option<Arc<io::Error>>,
}

/// What the link does about a failure.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Remedy {
    /// The connection is in doubt.
    Reconnect,
    /// The server answered, and would say the same on a new connection.
    Wait,
    /// The script did not run, because another server is the primary.
    Redirect,
    /// The script did not run, because its keys are on their way to another node.
    AwaitMigration,
}

impl ConnectError {
    /// Whether the server is down, out of reach or not ready, which may pass by itself.
    ///
    /// Otherwise something has to be put right, such as a URL, a password, a certificate or an ACL.
    pub fn is_outage(&self) -> bool {
        self.is_outage
    }

    pub(crate) fn refusal(reason: impl Into<String>) -> Self {
        Self {
            reason: reason.into(),
            remedy: Remedy::Reconnect,
            is_outage: false,
            source: None,
        }
    }

    pub(crate) fn outage(reason: impl Into<String>) -> Self {
        Self {
            is_outage: true,
            ..Self::refusal(reason)
        }
    }

    pub(crate) fn timed_out() -> Self {
        Self::from_io(io::ErrorKind::TimedOut, String::new())
    }

    pub(crate) fn not_allowed(command: &str) -> Self {
        let command = command.to_uppercase().replace('|', " ");
        Self::refusal(format!("the user's ACL does not allow `{command}`"))
    }

    /// The same choice from the same errors, in whatever order they came. A refusal is preferred.
    pub(crate) fn most_telling(errors: impl IntoIterator<Item = Self>) -> Self {
        let rank = |error: &Self| {
            (
                error.is_outage,
                error.source.is_some(),
                error.reason.clone(),
            )
        };
        let best = errors.into_iter().min_by_key(rank);
        best.unwrap_or_else(|| Self::outage("the host has no address"))
    }

    /// Only the kind is kept as the source, which can hold no text.
    fn from_io(kind: io::ErrorKind, text: String) -> Self {
        use io::ErrorKind::*;
        let error = match kind {
            TimedOut => Self::outage("the server did not answer in time"),
            BrokenPipe | ConnectionAborted | ConnectionReset | UnexpectedEof => {
                Self::outage("the connection was closed")
            }
            // How rustls reports a certificate that either side does not accept.
            InvalidData => Self::refusal(text),
            _ => Self::outage(text),
        };
        Self {
            source: Some(Arc::new(kind.into())),
            ..error
        }
    }

    fn with(self, remedy: Remedy) -> Self {
        Self { remedy, ..self }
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
    /// Gives a cause the same words each time, whichever node or line of a script it comes from.
    fn from(error: redis::RedisError) -> Self {
        let text = error.to_string();
        if let Some(kind) = io_kind(&error) {
            return Self::from_io(kind, text);
        }
        // Redis 6 wraps the error of a command in a script in one of its own.
        let wrapped = ["OOM", "READONLY", "MISCONF", "NOREPLICAS"];
        let wrapped = wrapped
            .into_iter()
            .find(|code| text.contains(&format!("-{code} ")));
        let passing = |reason, remedy| Self::outage(reason).with(remedy);
        match wrapped.or(error.code()).unwrap_or_default() {
            "NOAUTH" => Self::refusal("the server needs a password, and the URL has none"),
            "WRONGPASS" => Self::refusal("the server refused the user or the password"),
            "NOPERM" => match text.split('\'').nth(1) {
                Some(command) if text.contains("to run the") => Self::not_allowed(command),
                _ => Self::refusal(format!("the user's ACL lacks a key or a channel: {text}")),
            },
            "LOADING" => passing("the server is loading its data", Remedy::Wait),
            "BUSY" => passing("the server is busy with another script", Remedy::Wait),
            "OOM" => passing("the server is out of memory (`maxmemory`)", Remedy::Wait),
            "MISCONF" => passing("the server cannot save, and refuses writes", Remedy::Wait),
            // These may come from a primary that has been cut off and replaced.
            "NOREPLICAS" => Self::outage("the server has too few replicas to take writes"),
            "CLUSTERDOWN" => Self::outage("the cluster is down"),
            "READONLY" | "MASTERDOWN" => {
                passing("the server is a read-only replica", Remedy::Redirect)
            }
            "MOVED" => passing(
                "another node of the cluster has the fleet",
                Remedy::Redirect,
            ),
            "ASK" | "TRYAGAIN" => {
                passing("the cluster is moving the fleet", Remedy::AwaitMigration)
            }
            // A server that does not know `HELLO` repeats its arguments, and one is the password.
            _ if text.contains("HELLO") => {
                Self::refusal("the server refused `HELLO`: Redis 6 or later is needed")
            }
            _ if error.is_io_error() || text.contains("max number of clients") => {
                Self::outage(text)
            }
            _ => Self::refusal(text),
        }
    }
}

impl From<io::Error> for ConnectError {
    fn from(error: io::Error) -> Self {
        Self::from_io(error.kind(), error.to_string())
    }
}

fn io_kind(error: &redis::RedisError) -> Option<io::ErrorKind> {
    let shared: &Arc<dyn Error + Send + Sync> = error.source()?.downcast_ref()?;
    shared.downcast_ref().map(io::Error::kind)
}
