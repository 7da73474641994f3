//! Why a limited call has no response.

use std::error::Error;
use std::fmt;

use weirgate::Rejected;

/// The error of a [`Limit`](crate::Limit): `E` is the inner service's and `R` the limiter's.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum LimitError<E, R = Rejected> {
    /// The inner service never saw the request.
    Rejected(R),
    /// The call was stopped because its permit was revoked, as at the end of a shutdown's grace.
    Revoked,
    /// The inner service failed.
    Inner(E),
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

// Not `E: Error`, which tower's `BoxError` is not.
impl<E: fmt::Debug + fmt::Display, R: Error> Error for LimitError<E, R> {}
