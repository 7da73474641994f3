//! How children ended.

use std::error::Error;
use std::fmt;

use crate::error::Panic;

/// How one child of a [`supervised`](crate::supervised) scope ended.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Outcome<T, E> {
    /// It returned this value.
    Ok(T),
    /// It returned this error.
    Err(E),
    /// It panicked.
    Panicked(Panic),
    /// It was stopped before it ended, or never started.
    Cancelled,
}

impl<T, E> Outcome<T, E> {
    /// The value, if the child returned one.
    pub fn ok(self) -> Option<T> {
        match self {
            Self::Ok(value) => Some(value),
            _ => None,
        }
    }

    /// The error, if the child returned one.
    pub fn err(self) -> Option<E> {
        match self {
            Self::Err(error) => Some(error),
            _ => None,
        }
    }

    pub(super) fn map<U>(self, f: impl FnOnce(T) -> U) -> Outcome<U, E> {
        match self {
            Self::Ok(value) => Outcome::Ok(f(value)),
            Self::Err(error) => Outcome::Err(error),
            Self::Panicked(panic) => Outcome::Panicked(panic),
            Self::Cancelled => Outcome::Cancelled,
        }
    }
}

/// No child of [`first_success`](crate::first_success) succeeded.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct AllFailed<E>(pub(super) Vec<E>);

impl<E> AllFailed<E> {
    /// Every child's error, in fork order. Empty if there was no child.
    pub fn errors(&self) -> &[E] {
        &self.0
    }

    /// As [`errors`](Self::errors), by value.
    pub fn into_errors(self) -> Vec<E> {
        self.0
    }
}

impl<E: fmt::Display> fmt::Display for AllFailed<E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.errors() {
            [] => f.write_str("there was nothing to try"),
            [only] => write!(f, "the only try failed: {only}"),
            [first, ..] => write!(
                f,
                "all {} tries failed, the first with: {first}",
                self.0.len()
            ),
        }
    }
}

impl<E: fmt::Debug + fmt::Display> Error for AllFailed<E> {}
