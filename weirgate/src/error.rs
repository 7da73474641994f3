//! The errors that every part of the library shares.

use std::any::Any;
use std::error::Error;
use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::{Arc, Mutex};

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
    /// The wait reached its time limit or the context's deadline.
    TimedOut,
}

impl fmt::Display for Rejected {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Full => "rejected: the queue is full",
            Self::Closed => "rejected: closed to new work",
            Self::Cancelled => "rejected: closed while the work was queued",
            Self::TimedOut => "rejected: timed out in the queue",
        })
    }
}

impl Error for Rejected {}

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

impl Error for TaskError {}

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
