//! Where a fan-out's results go. Six terminals are two sinks, each plain or fallible.

use std::convert::Infallible;
use std::marker::PhantomData;
use std::mem;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use pin_project_lite::pin_project;

/// Reads an `X` as a `Result`, and back.
pub trait Mode<X> {
    type Ok;
    type Err;

    fn split(value: X) -> Result<Self::Ok, Self::Err>;

    fn join(result: Result<Self::Ok, Self::Err>) -> X;
}

/// Marks a terminal for which nothing is an error.
#[derive(Debug)]
pub enum Plain {}

/// Marks a terminal for which an `Err` ends the fan-out.
#[derive(Debug)]
pub enum Try {}

impl<T> Mode<T> for Plain {
    type Ok = T;
    type Err = Infallible;

    #[inline]
    fn split(value: T) -> Result<T, Infallible> {
        Ok(value)
    }

    #[inline]
    fn join(Ok(value): Result<T, Infallible>) -> T {
        value
    }
}

impl<T, E> Mode<Result<T, E>> for Try {
    type Ok = T;
    type Err = E;

    #[inline]
    fn split(value: Result<T, E>) -> Result<T, E> {
        value
    }

    #[inline]
    fn join(result: Result<T, E>) -> Result<T, E> {
        result
    }
}

pub trait Sink<T, E> {
    type Total;

    /// Whether a value has to be polled for after it is accepted.
    const IS_ASYNC: bool;

    /// Called only when the sink is not busy.
    fn accept(self: Pin<&mut Self>, value: T);

    fn is_busy(&self) -> bool;

    /// Ready when the sink has become free.
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<(), E>>;

    fn finish(self: Pin<&mut Self>) -> Self::Total;
}

pin_project! {
    /// The state of `collect` and `try_collect`.
    #[derive(Debug)]
    pub struct Collect<T> {
        values: Vec<T>,
    }
}

impl<T> Collect<T> {
    /// The most memory that a size hint may reserve. An endless input hints at `usize::MAX`.
    const MOST_RESERVED: usize = 1 << 20;

    #[inline]
    pub(super) fn expecting(count: usize) -> Self {
        let values = Vec::with_capacity(count.min(Self::MOST_RESERVED / size_of::<T>().max(1)));
        Self { values }
    }
}

impl<T, E> Sink<T, E> for Collect<T> {
    type Total = Vec<T>;
    const IS_ASYNC: bool = false;

    #[inline]
    fn accept(self: Pin<&mut Self>, value: T) {
        self.project().values.push(value);
    }

    #[inline]
    fn is_busy(&self) -> bool {
        false
    }

    fn poll(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<Result<(), E>> {
        Poll::Pending
    }

    fn finish(self: Pin<&mut Self>) -> Vec<T> {
        mem::take(self.project().values)
    }
}

/// Makes the future that folds one value in.
pub trait Step<A, T, Fut> {
    fn step(&mut self, total: A, value: T) -> Fut;
}

/// The callback of `fold` or `try_fold`.
#[derive(Debug)]
pub struct WithTotal<G>(pub(super) G);

/// The callback of `for_each` or `try_for_each`.
#[derive(Debug)]
pub struct ValueOnly<G>(pub(super) G);

impl<G: FnMut(A, T) -> Fut, A, T, Fut> Step<A, T, Fut> for WithTotal<G> {
    #[inline]
    fn step(&mut self, total: A, value: T) -> Fut {
        self.0(total, value)
    }
}

impl<G: FnMut(T) -> Fut, T, Fut> Step<(), T, Fut> for ValueOnly<G> {
    #[inline]
    fn step(&mut self, (): (), value: T) -> Fut {
        self.0(value)
    }
}

pin_project! {
    /// The state of `fold`, `for_each` and their `try_` forms.
    #[derive(Debug)]
    pub struct Fold<G, Fut, A, M> {
        step: G,
        // `None` while the future has it.
        total: Option<A>,
        #[pin]
        future: Option<Fut>,
        mode: PhantomData<fn() -> M>,
    }
}

impl<G, Fut, A, M> Fold<G, Fut, A, M> {
    #[inline]
    pub(super) fn new(total: A, step: G) -> Self {
        Self {
            step,
            total: Some(total),
            future: None,
            mode: PhantomData,
        }
    }
}

impl<G, Fut, A, M, T, E> Sink<T, E> for Fold<G, Fut, A, M>
where
    G: Step<A, T, Fut>,
    Fut: Future,
    M: Mode<Fut::Output, Ok = A, Err = E>,
{
    type Total = A;
    const IS_ASYNC: bool = true;

    #[inline]
    fn accept(self: Pin<&mut Self>, value: T) {
        let mut this = self.project();
        let total = this.total.take().expect("not busy");
        this.future.set(Some(this.step.step(total, value)));
    }

    #[inline]
    fn is_busy(&self) -> bool {
        self.total.is_none()
    }

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<(), E>> {
        let mut this = self.project();
        let Some(future) = this.future.as_mut().as_pin_mut() else {
            return Poll::Pending;
        };
        let output = ready!(future.poll(cx));
        this.future.set(None);
        *this.total = Some(M::split(output)?);
        Poll::Ready(Ok(()))
    }

    fn finish(self: Pin<&mut Self>) -> A {
        self.project().total.take().expect("not busy")
    }
}
