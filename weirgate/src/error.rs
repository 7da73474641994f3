//! The errors that every part of the library shares.

use std::any::Any;
use std::error::Error;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::{Arc, Mutex};
use std::time::Duration;
use std::{fmt, io};

/// Why work never started.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
// A whole word, so that a result which can hold one is not copied at odd offsets.
#[repr(usize)]
pub enum Rejected {
    /// Every slot and every place in the queue was taken.
    Full,
    /// The work arrived after the close.
    Closed,
    /// The work was waiting when the close came.
    Cancelled,
    /// The wait reached its `max_wait`, or a blocking wait reached the context's deadline.
    ///
    /// A [`timeout`](crate::timeout) around any other wait gives [`DeadlineExceeded`].
    TimedOut,
    /// Every slot was held by work that was itself waiting for a slot, so this wait could never have
    /// ended. An error event has the call sites. See [`Limiter`](crate::Limiter#nesting).
    Deadlock,
    /// A rate or a pause holds such work back, and there was no place to wait, or the wait was known to
    /// pass its `max_wait`. [`Request::ready_in`](crate::Request::ready_in) says for how long.
    Throttled,
    /// A [`Breaker`](crate::Breaker) is open.
    Open,
    /// The limit is shared with other processes, and its server cannot be reached.
    Unavailable,
}

impl fmt::Display for Rejected {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Full => "rejected: the queue is full",
            Self::Closed => "rejected: closed to new work",
            Self::Cancelled => "rejected: closed while the work was queued",
            Self::TimedOut => "rejected: timed out in the queue",
            Self::Throttled => "rejected: held back by a rate or a pause",
            Self::Open => "rejected: the breaker is open",
            Self::Unavailable => "rejected: the shared limit cannot be reached",
            Self::Deadlock => {
                "rejected: a deadlock, as the slots are held by work that waits for them"
            }
        })
    }
}

impl Error for Rejected {}

impl Rejected {
    /// Never `WouldBlock` or `Interrupted`, which I/O loops take as a reason to try again.
    fn io_kind(self) -> io::ErrorKind {
        match self {
            Self::Full => io::ErrorKind::ResourceBusy,
            Self::TimedOut => io::ErrorKind::TimedOut,
            Self::Throttled => io::ErrorKind::QuotaExceeded,
            Self::Open => io::ErrorKind::ConnectionRefused,
            Self::Unavailable => io::ErrorKind::NotConnected,
            Self::Deadlock => io::ErrorKind::Deadlock,
            Self::Closed | Self::Cancelled => io::ErrorKind::Other,
        }
    }
}

impl From<Rejected> for io::Error {
    /// The kind is `ResourceBusy` for a full queue, `TimedOut` for a long wait, `Deadlock` for one,
    /// `QuotaExceeded` for a rate, `ConnectionRefused` for a breaker, `NotConnected` for an outage, and
    /// `Other` for a close.
    fn from(rejected: Rejected) -> Self {
        Self::new(rejected.io_kind(), rejected)
    }
}

/// Why a [`Task`](crate::Task) has no value.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum TaskError {
    /// The work never started.
    Rejected(Rejected),
    /// The work was stopped from outside: by a shutdown, or because its runtime went away.
    Aborted,
    /// The work panicked.
    Panicked(Panic),
}

impl fmt::Display for TaskError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Rejected(rejected) => rejected.fmt(f),
            Self::Aborted => f.write_str("aborted before it finished"),
            Self::Panicked(panic) => panic.fmt(f),
        }
    }
}

impl Error for TaskError {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        match self {
            Self::Rejected(rejected) => Some(rejected),
            Self::Aborted => None,
            Self::Panicked(panic) => Some(panic),
        }
    }
}

impl From<TaskError> for io::Error {
    /// The kind is that of the refusal, or else `Other`.
    fn from(error: TaskError) -> Self {
        match error {
            TaskError::Rejected(rejected) => Self::new(rejected.io_kind(), error),
            TaskError::Aborted | TaskError::Panicked(_) => Self::other(error),
        }
    }
}

impl From<Rejected> for TaskError {
    fn from(rejected: Rejected) -> Self {
        Self::Rejected(rejected)
    }
}

/// The time allowed has run out.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct DeadlineExceeded;

impl fmt::Display for DeadlineExceeded {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("deadline exceeded")
    }
}

impl Error for DeadlineExceeded {}

impl From<DeadlineExceeded> for io::Error {
    /// The kind is `TimedOut`.
    fn from(error: DeadlineExceeded) -> Self {
        Self::new(io::ErrorKind::TimedOut, error)
    }
}

/// A caught panic. Two are equal when their messages are.
#[derive(Clone)]
pub struct Panic(Arc<Caught>);

struct Caught {
    message: String,
    payload: Mutex<Option<Box<dyn Any + Send>>>,
}

impl Panic {
    pub(crate) fn new(payload: Box<dyn Any + Send>) -> Self {
        let literal = payload.downcast_ref::<&str>().copied();
        let message = literal
            .or_else(|| payload.downcast_ref::<String>().map(String::as_str))
            .unwrap_or("a value that is not text")
            .to_owned();
        let payload = Mutex::new(Some(payload));
        Self(Arc::new(Caught { message, payload }))
    }

    /// Runs user code and catches its panic.
    #[inline]
    pub(crate) fn catch<R>(f: impl FnOnce() -> R) -> Result<R, Self> {
        catch_unwind(AssertUnwindSafe(f)).map_err(Self::new)
    }

    /// Runs user code whose panic has no caller to go to.
    #[inline]
    pub(crate) fn contain(f: impl FnOnce()) {
        if let Err(panic) = Self::catch(f) {
            panic.log();
        }
    }

    #[cold]
    pub(crate) fn log(&self) {
        tracing::error!(panic = self.message(), "work panicked with no caller left");
    }

    #[cold]
    pub(crate) fn log_at(&self, site: &std::panic::Location<'_>) {
        tracing::error!(panic = self.message(), %site, "work panicked with no caller left");
    }

    /// The text given to `panic!`.
    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// Carries on unwinding here.
    ///
    /// The first clone to resume gets the original payload, and later ones the message.
    pub fn resume(self) -> ! {
        let payload = self.0.payload.lock().ok().and_then(|mut slot| slot.take());
        resume_unwind(payload.unwrap_or_else(|| Box::new(self.message().to_owned())))
    }
}

impl PartialEq for Panic {
    fn eq(&self, other: &Self) -> bool {
        self.message() == other.message()
    }
}

impl Eq for Panic {}

impl fmt::Debug for Panic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Panic").field(&self.message()).finish()
    }
}

impl fmt::Display for Panic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "panicked: {}", self.message())
    }
}

impl Error for Panic {}

/// Panics at the caller's line if a bound is zero.
#[track_caller]
#[inline]
pub(crate) fn nonzero(name: &str, value: usize) -> usize {
    assert!(value > 0, "`{name}` must be at least 1");
    value
}

/// Panics at the caller's line if the `time` that is given to `call` is zero.
#[track_caller]
pub(crate) fn nonzero_time(call: &str, time: Duration) -> Duration {
    assert!(
        !time.is_zero(),
        "the `time` of `{call}` must be more than zero"
    );
    time
}
