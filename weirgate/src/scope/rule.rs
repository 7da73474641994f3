//! The types that tell the three kinds of scope apart. They are inferred, and seldom named.

use std::marker::PhantomData;

use super::collector::{Ends, Verdict};
use super::{AllFailed, Outcome};
use crate::error::DeadlineExceeded;

/// The policy of a [`scope`](crate::scope()): each child's value goes to its [`Child`](crate::Child).
#[derive(Debug)]
pub enum FailFast {}

/// The policy of [`first_success`](crate::first_success) and [`supervised`](crate::supervised):
/// each child's value, a `T`, goes to the scope.
#[derive(Debug)]
pub struct Gather<T>(T);

/// Says where a child's value of type `T` goes. Only [`FailFast`] and [`Gather`] implement it.
pub trait Policy<T>: Sized + sealed::Sealed {
    /// What awaiting the [`Child`](crate::Child) gives: `T`, or `()` if the scope keeps the value.
    type Value;

    #[doc(hidden)]
    fn route(value: T) -> (Option<Self>, Self::Value);

    /// What the `Child` gives if there is no value.
    #[doc(hidden)]
    fn fallback() -> Option<Self::Value>;
}

impl<T> Policy<T> for FailFast {
    type Value = T;

    fn route(value: T) -> (Option<Self>, T) {
        (None, value)
    }

    fn fallback() -> Option<T> {
        None
    }
}

impl<T> Policy<T> for Gather<T> {
    type Value = ();

    fn route(value: T) -> (Option<Self>, ()) {
        (Some(Self(value)), ())
    }

    fn fallback() -> Option<()> {
        Some(())
    }
}

/// The rule of [`scope`](crate::scope()).
#[derive(Debug)]
pub enum All {}

/// The rule of [`first_success`](crate::first_success).
#[derive(Debug)]
pub enum First {}

/// The rule of [`supervised`](crate::supervised).
#[derive(Debug)]
pub enum Each {}

/// The rule `R`, under a [`timeout`](crate::Scoped::timeout).
#[derive(Debug)]
pub struct Timed<R>(PhantomData<R>);

/// Makes a scope's result from its body's output `B` and its children's outcomes.
pub trait Rule<B, P, E>: sealed::Sealed {
    /// The scope's result.
    type Output;

    /// This rule under a timeout.
    type Timed;

    #[doc(hidden)]
    const ENDS: Ends;

    #[doc(hidden)]
    fn is_failure(_body: &B) -> bool {
        false
    }

    #[doc(hidden)]
    fn conclude(body: Option<B>, verdict: Verdict<P, E>) -> Self::Output;
}

impl<T, E> Rule<Result<T, E>, FailFast, E> for All {
    type Output = Result<T, E>;
    type Timed = Timed<Self>;
    const ENDS: Ends = Ends::OnError;

    fn is_failure(body: &Result<T, E>) -> bool {
        body.is_err()
    }

    fn conclude(body: Option<Result<T, E>>, verdict: Verdict<FailFast, E>) -> Result<T, E> {
        match verdict.decisive {
            Some(Outcome::Err(error)) => Err(error),
            _ => body.expect("only an error ends the scope before its body"),
        }
    }
}

impl<T, E> Rule<(), Gather<T>, E> for First {
    type Output = Result<T, AllFailed<E>>;
    type Timed = Timed<Self>;
    const ENDS: Ends = Ends::OnValue;

    fn conclude(_: Option<()>, verdict: Verdict<Gather<T>, E>) -> Self::Output {
        let errors = verdict.outcomes.into_iter().filter_map(Outcome::err);
        match verdict.decisive {
            Some(Outcome::Ok(Gather(value))) => Ok(value),
            _ => Err(AllFailed(errors.collect())),
        }
    }
}

impl<T, E> Rule<(), Gather<T>, E> for Each {
    type Output = Vec<Outcome<T, E>>;
    type Timed = Self;
    const ENDS: Ends = Ends::Never;

    fn conclude(_: Option<()>, verdict: Verdict<Gather<T>, E>) -> Self::Output {
        let outcomes = verdict.outcomes.into_iter();
        let unwrap = |outcome: Outcome<_, _>| outcome.map(|Gather(value)| value);
        outcomes.map(unwrap).collect()
    }
}

impl<R: Rule<B, P, E>, B, P, E> Rule<B, P, E> for Timed<R> {
    type Output = Result<R::Output, DeadlineExceeded>;
    type Timed = Self;
    const ENDS: Ends = R::ENDS;

    fn is_failure(body: &B) -> bool {
        R::is_failure(body)
    }

    fn conclude(body: Option<B>, verdict: Verdict<P, E>) -> Self::Output {
        match verdict.timed_out {
            true => Err(DeadlineExceeded),
            false => Ok(R::conclude(body, verdict)),
        }
    }
}

mod sealed {
    #[allow(unnameable_types, reason = "sealed")]
    pub trait Sealed {}
    impl Sealed for super::FailFast {}
    impl<T> Sealed for super::Gather<T> {}
    impl Sealed for super::All {}
    impl Sealed for super::First {}
    impl Sealed for super::Each {}
    impl<R> Sealed for super::Timed<R> {}
}
