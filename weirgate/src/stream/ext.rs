//! The one trait through which all operators are called.

use std::convert::identity;
use std::hash::Hash;

use futures_core::Stream;

use super::MapConcurrent;
use super::map_cpu::MapCpu;
use super::order::{AnyOrder, PerKey};
use crate::context::Context;
use crate::fan_out::FanOut;
use crate::pool::Pool;
use crate::subject::{Subject, share};
use crate::task::{Task, spawn};

/// Operators for any [`Stream`]. No name collides with those of `futures` or `tokio-stream`.
pub trait FlowExt: Stream + Sized {
    super::ext_timing::timing_methods!();
    super::ext_combining::combining_methods!();

    /// As [`fan_out`](crate::fan_out()), over the items of this stream.
    ///
    /// # Panics
    ///
    /// If `limit` is 0.
    #[track_caller]
    fn fan_out<F, Fut>(self, limit: usize, f: F) -> FanOut<Self, F, Fut>
    where
        F: FnMut(Self::Item) -> Fut,
        Fut: Future,
    {
        FanOut::new(self, limit, f)
    }

    /// Maps the items in parallel on the runtime, at most `limit` at once, in input order.
    ///
    /// Items that have started run on while the consumer is busy, and dropping the stream cancels
    /// them. Each gets a clone of `f`, and the [`context`](crate::context) of the poll that took it
    /// from the input. A timeout around one `next()` binds the items only while it lasts. A panic resumes in the consumer, at once.
    ///
    /// An item is taken from the input only when a slot is free, and none while the consumer is
    /// behind by `limit` results. The exception is when results come less than 5 µs apart: then up to
    /// `limit` more are taken early, so that a slot need not wait for the consumer.
    ///
    /// ```
    /// use futures::{StreamExt, stream};
    /// use weirgate::FlowExt;
    ///
    /// # #[tokio::main(flavor = "current_thread")] async fn main() {
    /// let squares = stream::iter(1..=3).map_concurrent(16, async move |n| n * n);
    /// assert_eq!(squares.collect::<Vec<_>>().await, [1, 4, 9]);
    /// # }
    /// ```
    ///
    /// # Panics
    ///
    /// If `limit` is 0.
    #[track_caller]
    #[doc(alias("flatMapMerge", "mergeMap", "mapAsync"))]
    fn map_concurrent<F, Fut, T>(self, limit: usize, f: F) -> MapConcurrent<Self, F, T, Fut::Output>
    where
        Self: Stream<Item = T>,
        F: FnOnce(T) -> Fut + Clone + Send + 'static,
        Fut: Future<Output: Send + 'static> + Send + 'static,
        T: Send + 'static,
    {
        MapConcurrent::new(self, limit, AnyOrder, f)
    }

    /// As [`map_concurrent`](Self::map_concurrent), but items with the same key run one at a time,
    /// in input order.
    ///
    /// Items that wait for their key count against the window, so a hot key slows the stream down and
    /// cannot fill memory. A key that has no item costs nothing.
    ///
    /// ```
    /// use futures::{StreamExt, stream};
    /// use weirgate::FlowExt;
    ///
    /// # #[tokio::main(flavor = "current_thread")] async fn main() {
    /// let payments = stream::iter([("ann", 5), ("bob", 7), ("ann", -2)]);
    /// let booked = payments.map_per_key(16, |payment| payment.0, async move |payment| payment.1);
    /// assert_eq!(booked.collect::<Vec<_>>().await, [5, 7, -2]);
    /// # }
    /// ```
    ///
    /// # Panics
    ///
    /// If `limit` is 0.
    #[track_caller]
    #[doc(alias("groupBy", "mapAsyncPartitioned"))]
    fn map_per_key<G, K, F, Fut, T>(
        self,
        limit: usize,
        key: G,
        f: F,
    ) -> MapPerKey<Self, G, K, F, T, Fut::Output>
    where
        Self: Stream<Item = T>,
        G: FnMut(&T) -> K,
        K: Hash + Eq + Clone + Send + 'static,
        F: FnOnce(T) -> Fut + Clone + Send + 'static,
        Fut: Future<Output: Send + 'static> + Send + 'static,
        T: Send + 'static,
    {
        MapConcurrent::new(self, limit, PerKey::new(key), f)
    }

    /// Maps the items on the threads of `pool`, and gives one result for each, in input order.
    ///
    /// Small items go to a thread in batches of about 100 µs of work, sized from the time they take.
    /// A batch never waits for input, and one whose items turn slow is spread over the threads again.
    /// Each item gets a clone of `f`, and the [`context`](crate::context) of the poll that took it.
    /// Items that were taken run on while the consumer is busy. A panic resumes in the consumer.
    ///
    /// The stream takes turns with the pool's other users, and waits for room as long as it must.
    /// Dropping it cancels all items but those that are running, as for any
    /// [pool job](Pool#cancellation).
    ///
    /// ```
    /// use futures::{TryStreamExt, stream};
    /// use weirgate::{FlowExt, Pool};
    ///
    /// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), weirgate::Rejected> {
    /// let pool = Pool::blocking(4, 64); // or `Pool::cpu(64)`
    /// let squares = stream::iter(1..=3).map_cpu(&pool, |n| n * n);
    /// assert_eq!(squares.try_collect::<Vec<_>>().await?, [1, 4, 9]);
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// Only once the pool closes: an item is [`Cancelled`](crate::Rejected::Cancelled) if it was
    /// waiting then, and [`Closed`](crate::Rejected::Closed) if it is taken later.
    #[doc(alias("par_map", "parallel"))]
    fn map_cpu<F, T, R>(self, pool: &Pool, f: F) -> MapCpu<Self, F, T, R>
    where
        Self: Stream<Item = T>,
        F: FnOnce(T) -> R + Clone + Send + 'static,
        T: Send + 'static,
        R: Send + 'static,
    {
        MapCpu::new(self, pool, f)
    }

    /// Feeds `subject` from this stream on a task of its own, and completes it at the end.
    ///
    /// The stream is not polled until the subject has a reader. Dropping the task stops the feed,
    /// which abandons the subject if that was its last producer. As shared work, it keeps the
    /// caller's span and values, and not its deadline or cancel signal.
    ///
    /// ```
    /// use futures::{TryStreamExt, stream};
    /// use weirgate::{FlowExt, Subject};
    ///
    /// # #[tokio::main(flavor = "current_thread")] async fn main() {
    /// let numbers = Subject::<u32>::publish(16);
    /// let (first, second) = (numbers.subscribe(), numbers.subscribe());
    /// let _feed = stream::iter(1..=3).share(numbers);
    /// assert_eq!(first.try_collect().await, Ok(vec![1, 2, 3]));
    /// assert_eq!(second.try_collect().await, Ok(vec![1, 2, 3]));
    /// # }
    /// ```
    ///
    /// # Panics
    ///
    /// Outside a Tokio runtime.
    #[track_caller]
    #[doc(alias("shareIn", "multicast", "publish"))]
    fn share<E>(self, subject: Subject<Self::Item, E>) -> Task<()>
    where
        Self: Send + 'static,
        Self::Item: Send,
        E: Send + 'static,
    {
        spawn(share(self, subject, Ok), Context::background())
    }

    /// As [`share`](Self::share) for a stream of `Result`s, whose first error fails the subject.
    ///
    /// ```
    /// use futures::{StreamExt, stream};
    /// use weirgate::{FlowExt, RecvError, Subject};
    ///
    /// # #[tokio::main(flavor = "current_thread")] async fn main() {
    /// let readings = Subject::publish(16);
    /// let reader = readings.subscribe();
    /// let _feed = stream::iter([Ok(1), Err("unplugged")]).try_share(readings);
    /// assert_eq!(reader.collect::<Vec<_>>().await, [Ok(1), Err(RecvError::Failed("unplugged"))]);
    /// # }
    /// ```
    ///
    /// # Panics
    ///
    /// Outside a Tokio runtime.
    #[track_caller]
    fn try_share<T, E>(self, subject: Subject<T, E>) -> Task<()>
    where
        Self: Stream<Item = Result<T, E>> + Send + 'static,
        T: Send + 'static,
        E: Send + 'static,
    {
        spawn(share(self, subject, identity), Context::background())
    }

    super::ext_windows::window_methods!();
}

impl<S: Stream> FlowExt for S {}

/// The stream of [`map_per_key`](FlowExt::map_per_key).
pub type MapPerKey<S, G, K, F, T, R> = MapConcurrent<S, F, T, R, PerKey<G, K, T>, (usize, K)>;
