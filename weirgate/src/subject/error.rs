//! What producers and readers of a subject can be told.

use std::error::Error;
use std::fmt;

/// The subject has completed or failed. This gives back the value that nobody got.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Closed<T>(pub T);

/// Why [`try_emit`](crate::Subject::try_emit) gave its value back.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum TryEmitError<T> {
    /// The slowest reader is behind by the whole capacity.
    Full(T),
    /// The subject has completed or failed.
    Closed(T),
}

impl<T> TryEmitError<T> {
    /// The value that nobody got.
    pub fn into_inner(self) -> T {
        let (Self::Full(value) | Self::Closed(value)) = self;
        value
    }
}

/// What a reader gets in place of a value.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum RecvError<E> {
    /// The subject failed. The stream ends after this.
    Failed(E),
    /// Every producer was dropped without `complete` or `fail`. The stream ends after this.
    Abandoned,
    /// A lossy subject dropped this many values before the reader got to them. A value comes next.
    Lagged(u64),
}

impl<T> fmt::Debug for Closed<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Closed(..)")
    }
}

impl<T> fmt::Display for Closed<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the subject has ended")
    }
}

impl<T> Error for Closed<T> {}

impl<T> fmt::Debug for TryEmitError<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Full(_) => "Full(..)",
            Self::Closed(_) => "Closed(..)",
        })
    }
}

impl<T> fmt::Display for TryEmitError<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Full(_) => f.write_str("the subject's slowest reader is too far behind"),
            Self::Closed(_) => Closed(()).fmt(f),
        }
    }
}

impl<T> Error for TryEmitError<T> {}

impl<E: fmt::Display> fmt::Display for RecvError<E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Failed(error) => write!(f, "the subject failed: {error}"),
            Self::Abandoned => f.write_str("the subject's producers were dropped before its end"),
            Self::Lagged(count) => write!(f, "the reader fell behind, and missed {count} values"),
        }
    }
}

impl<E: Error + 'static> Error for RecvError<E> {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        match self {
            Self::Failed(error) => Some(error),
            Self::Abandoned | Self::Lagged(_) => None,
        }
    }
}
