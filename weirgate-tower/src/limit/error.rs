//! Why a limited call has no response.

use std::error::Error;
use std::fmt;

use weirgate::Rejected;

use crate::BoxError;

/// The error of a [`Limit`](crate::Limit) or an [`Outbound`](crate::Outbound): `E` is the inner
/// service's and `R` the limiter's.
///
/// As in tower's own layers, the inner error is boxed, and `downcast` gives its type back. It is the
/// [`source`](Error::source), where a client such as tonic's looks for the cause.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum LimitError<E = BoxError, R = Rejected> {
    /// The inner service never saw the request.
    Rejected(R),
    /// The call was stopped because its permit was revoked, as at the end of a shutdown's grace.
    Revoked,
    /// The inner service failed.
    Inner(E),
}

impl<E: Into<BoxError>, R> LimitError<E, R> {
    pub(crate) fn boxed(self) -> LimitError<BoxError, R> {
        match self {
            Self::Rejected(reason) => LimitError::Rejected(reason),
            Self::Revoked => LimitError::Revoked,
            Self::Inner(error) => LimitError::Inner(error.into()),
        }
    }
}

impl<E: fmt::Display, R: fmt::Display> fmt::Display for LimitError<E, R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Rejected(reason) => reason.fmt(f),
            Self::Revoked => crate::PermitRevoked.fmt(f),
            Self::Inner(error) => error.fmt(f),
        }
    }
}

// A `BoxError` is not an `Error`, so no one bound on `E` could give a source for both.
impl<R: Error + 'static> Error for LimitError<BoxError, R> {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        match self {
            Self::Rejected(reason) => Some(reason),
            Self::Revoked => Some(&crate::PermitRevoked),
            Self::Inner(error) => Some(&**error),
        }
    }
}
