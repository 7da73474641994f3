//! A fan-out's options and terminals.

#![allow(
    clippy::type_complexity,
    reason = "naming every type keeps the futures `Send` in any task"
)]

use std::fmt;
use std::marker::PhantomData;
use std::pin::Pin;
use std::task::{Context, Poll};

use futures_core::Stream;
use pin_project_lite::pin_project;

use super::sink::{Collect, Fold, Mode, Plain, Sink, Try, ValueOnly, WithTotal};
use super::{FanOutFuture, Shape, Weighed, Weights, Window};

/// Calls `f` on each of `items`, with at most `limit` of its futures running at once.
///
/// They run in the caller's task, so they may borrow. Finish with one of [`FanOut`]'s terminals,
/// which give the results in input order. `f` is called only when a slot is free, so `items` may be
/// endless. For a `Stream` of items, use [`FlowExt::fan_out`](crate::FlowExt::fan_out), and to use
/// several threads, [`FlowExt::map_concurrent`](crate::FlowExt::map_concurrent).
///
/// ```
/// use weirgate::fan_out;
///
/// async fn load(id: &u32) -> Result<String, std::io::Error> {
///     Ok(format!("user {id}"))
/// }
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> std::io::Result<()> {
/// let ids = vec![1, 2, 3];
/// let users = fan_out(&ids, 16, load).try_collect().await?;
/// assert_eq!(users, ["user 1", "user 2", "user 3"]);
/// # Ok(()) }
/// ```
///
/// `f` and the terminals' callbacks are `FnMut`s, so an async closure may borrow what it captures, and
/// may not own or change it. To build something up, pass it through [`fold`](FanOut::fold).
///
/// # Panics
///
/// If `limit` is 0. To run a whole list at once, pass `items.len().max(1)`.
#[track_caller]
#[inline]
pub fn fan_out<I, F, Fut>(items: I, limit: usize, f: F) -> FanOut<Items<I::IntoIter>, F, Fut>
where
    I: IntoIterator,
    F: FnMut(I::Item) -> Fut,
    Fut: Future,
{
    let items = items.into_iter();
    FanOut::new(Items { items }, limit, f)
}

pin_project! {
    /// The input of a [`fan_out`] over an iterator.
    #[derive(Debug)]
    pub struct Items<I> {
        items: I,
    }
}

impl<I: Iterator> Stream for Items<I> {
    type Item = I::Item;

    #[inline]
    fn poll_next(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<Option<I::Item>> {
        Poll::Ready(self.project().items.next())
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        self.items.size_hint()
    }
}

/// A [`fan_out`] that has yet to be given its terminal.
///
/// It is not a `Stream`, on purpose. The terminal's own loop polls the items and the consumer side
/// by side, so a slow consumer cannot freeze an item, or deadlock with it.
///
/// - At most `limit` items run at once.
/// - At most [`window`](Self::window) are started and not yet handed on.
/// - Nothing starts while the consumer is behind by `limit` results that it could take now.
/// - A `try_` terminal stops at the first error in time, whatever its place in the input, and drops
///   the other items and the consumer's current future.
/// - A panic drops the other items, and then resumes in the caller.
///
/// # Cancel safety
///
/// Dropping a terminal's future drops the running items, the results not yet handed on, and the
/// rest of the input.
#[must_use = "a fan-out does nothing without a terminal such as `collect`"]
pub struct FanOut<S, F, Fut> {
    input: S,
    f: F,
    shape: Shape,
    weights: Option<Box<Weights>>,
    future: PhantomData<fn() -> Fut>,
}

impl<S, F, Fut> FanOut<S, F, Fut> {
    #[track_caller]
    #[inline]
    pub(crate) fn new(input: S, limit: usize, f: F) -> Self {
        Self {
            input,
            f,
            shape: Shape::new(limit),
            weights: None,
            future: PhantomData,
        }
    }

    /// Hands each result on as soon as it is there.
    pub fn unordered(mut self) -> Self {
        self.shape.is_ordered = false;
        self
    }

    /// Bounds the items that are started and not yet handed on.
    ///
    /// The window is how far the others may run ahead of one slow item. It is 16 times the limit by
    /// default. `collect` and `try_collect` keep every result anyway, and have none by default.
    ///
    /// # Panics
    ///
    /// If `window` is 0.
    #[track_caller]
    pub fn window(mut self, window: usize) -> Self {
        self.shape.set_window(window);
        self
    }

    /// Also bounds the total `weight` of the items that are started and not yet handed on, such as
    /// their bytes.
    ///
    /// Items start in input order, and one that is heavier than `max` runs alone. One item beyond
    /// the bound is taken from the input, to be weighed. A limiter inside the items cannot do this:
    /// later results would keep the permits that an earlier item needs.
    ///
    /// ```
    /// # #[tokio::main(flavor = "current_thread")] async fn main() {
    /// let files = [("a.log", 40), ("b.log", 70), ("c.log", 200)];
    /// weirgate::fan_out(files, 16, async |(_name, size)| vec![0_u8; size])
    ///     .window_by(100, |(_name, size)| *size)
    ///     .for_each(async |bytes| println!("{}", bytes.len()))
    ///     .await;
    /// # }
    /// ```
    ///
    /// # Panics
    ///
    /// If `max` is 0.
    #[track_caller]
    pub fn window_by<W, T>(mut self, max: usize, weight: W) -> FanOut<Weighed<S, W, T>, F, Fut>
    where
        S: Stream<Item = T>,
        W: FnMut(&T) -> usize,
    {
        let weights = self.weights.get_or_insert_default();
        FanOut {
            input: weights
                .add(Some(self.input), 0, max, weight)
                .expect("there is an input"),
            f: self.f,
            shape: self.shape,
            weights: self.weights,
            future: PhantomData,
        }
    }
}

impl<S: Stream, F: FnMut(S::Item) -> Fut, Fut: Future> FanOut<S, F, Fut> {
    /// Gives all the results.
    #[inline]
    pub fn collect<T>(self) -> FanOutFuture<S, F, Fut, T, Collect<T>, Plain, Vec<T>>
    where
        Fut: Future<Output = T>,
    {
        self.into_vec()
    }

    /// Gives all the values.
    ///
    /// # Errors
    ///
    /// The first error in time, whatever its place in the input.
    #[inline]
    pub fn try_collect<T, E>(self) -> FanOutFuture<S, F, Fut, T, Collect<T>, Try, Result<Vec<T>, E>>
    where
        Fut: Future<Output = Result<T, E>>,
    {
        self.into_vec()
    }

    /// Awaits `consume` on each result, one at a time, while the items run on.
    ///
    /// ```
    /// # #[tokio::main(flavor = "current_thread")] async fn main() {
    /// weirgate::fan_out(1..=3, 16, async |n| n * n)
    ///     .unordered()
    ///     .for_each(async |square| println!("{square}"))
    ///     .await;
    /// # }
    /// ```
    #[inline]
    pub fn for_each<G, GFut, T>(
        self,
        consume: G,
    ) -> FanOutFuture<S, F, Fut, T, Fold<ValueOnly<G>, GFut, (), Plain>, Plain, ()>
    where
        Fut: Future<Output = T>,
        G: FnMut(T) -> GFut,
        GFut: Future<Output = ()>,
    {
        self.into_sink(Fold::new((), ValueOnly(consume)))
    }

    /// As [`for_each`](Self::for_each), until something fails.
    ///
    /// # Errors
    ///
    /// The first error in time, of an item or of `consume`.
    #[inline]
    pub fn try_for_each<G, GFut, T, E>(
        self,
        consume: G,
    ) -> FanOutFuture<S, F, Fut, T, Fold<ValueOnly<G>, GFut, (), Try>, Try, Result<(), E>>
    where
        Fut: Future<Output = Result<T, E>>,
        G: FnMut(T) -> GFut,
        GFut: Future<Output = Result<(), E>>,
    {
        self.into_sink(Fold::new((), ValueOnly(consume)))
    }

    /// Awaits `step` on the total so far and each result, and gives the last total.
    ///
    /// ```
    /// # #[tokio::main(flavor = "current_thread")] async fn main() {
    /// let squares = weirgate::fan_out(1..=3, 16, async |n| n * n);
    /// assert_eq!(squares.fold(0, async |sum, square| sum + square).await, 14);
    /// # }
    /// ```
    #[inline]
    pub fn fold<A, G, GFut, T>(
        self,
        initial: A,
        step: G,
    ) -> FanOutFuture<S, F, Fut, T, Fold<WithTotal<G>, GFut, A, Plain>, Plain, A>
    where
        Fut: Future<Output = T>,
        G: FnMut(A, T) -> GFut,
        GFut: Future<Output = A>,
    {
        self.into_sink(Fold::new(initial, WithTotal(step)))
    }

    /// As [`fold`](Self::fold), until something fails.
    ///
    /// # Errors
    ///
    /// The first error in time, of an item or of `step`.
    #[inline]
    pub fn try_fold<A, G, GFut, T, E>(
        self,
        initial: A,
        step: G,
    ) -> FanOutFuture<S, F, Fut, T, Fold<WithTotal<G>, GFut, A, Try>, Try, Result<A, E>>
    where
        Fut: Future<Output = Result<T, E>>,
        G: FnMut(A, T) -> GFut,
        GFut: Future<Output = Result<A, E>>,
    {
        self.into_sink(Fold::new(initial, WithTotal(step)))
    }

    #[inline]
    fn into_vec<T, E, M, O>(mut self) -> FanOutFuture<S, F, Fut, T, Collect<T>, M, O>
    where
        M: Mode<Fut::Output, Ok = T, Err = E> + Mode<O, Ok = Vec<T>, Err = E>,
    {
        self.shape.window.get_or_insert(usize::MAX);
        let sink = Collect::expecting(self.input.size_hint().0);
        self.into_sink::<T, E, _, M, O>(sink)
    }

    #[inline]
    fn into_sink<T, E, K, M, O>(self, sink: K) -> FanOutFuture<S, F, Fut, T, K, M, O>
    where
        K: Sink<T, E>,
        M: Mode<Fut::Output, Ok = T, Err = E> + Mode<O, Ok = K::Total, Err = E>,
    {
        let window = Window::new(self.shape).with_weights(self.weights);
        FanOutFuture::new::<E>(self.input, self.f, window, sink)
    }
}

impl<S, F, Fut> fmt::Debug for FanOut<S, F, Fut> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("FanOut").field(&self.shape).finish()
    }
}
