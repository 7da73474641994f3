//! The one trait through which all operators are called.

use std::convert::identity;
use std::hash::Hash;
use std::time::Duration;

use futures_core::Stream;

use super::concurrent::{AnyOrder, MapConcurrent, PerKey};
use super::cpu::MapCpu;
use super::ops::{
    Batch, BufferUntilChanged, BufferedSliding, CombineLatest, Debounce, DebounceBatch,
    DistinctUntilChanged, DistinctUntilChangedBy, Edge, ExhaustMap, IdleTimeout, MapLatest,
    OkValues, OnOk, Pairwise, ResumeOnError, Sample, ScanWith, SkipLast, SkipUntil, SwitchMap,
    TakeLast, Throttle, Windowed, WithLatestFrom,
};
use super::read_ahead::{ConcatMapEager, Overflow, Prefetch};
use crate::context::Context;
use crate::fan_out::FanOut;
use crate::pool::Pool;
use crate::subject::{Subject, share};
use crate::task::{Task, spawn};

/// Operators for any [`Stream`]. No name collides with those of `futures` or `tokio-stream`.
///
/// # Time
///
/// In `batch`, `debounce`, `debounce_batch`, `sample` and the throttles, time counts from when an
/// item is taken from the input, and a timer that is due is served before the next item. Among items
/// that come microseconds apart, the clock is read only once in up to 32.
///
/// # Cancel safety
///
/// Dropping a `next()` loses no item and restarts no timer.
pub trait FlowExt: Stream + Sized {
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
    /// from the input. A timeout around one `next()` binds the items only while it lasts. A panic
    /// resumes in the consumer, at once.
    ///
    /// An item is taken from the input only when a slot is free, and none while the consumer is
    /// behind by `limit` results. Items that run one after another may share a Tokio task id.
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
    #[doc(alias("flatMapMerge", "mergeMap", "mapAsync", "mapParallel", "Flow.async"))]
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
    /// A key's next item starts when the last has ended, even while the consumer is busy. For that
    /// the input is read on at the limit, up to the first item with another key. Items that wait for
    /// their key count against the window, so a hot key slows the stream down and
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

    /// As [`map_per_key`](Self::map_per_key), for items that can fail: nothing more of a key starts
    /// after its `Err`, and the stream ends with the first `Err` that it hands on.
    ///
    /// In input order, all results before that one come first. Once an item has failed no more input
    /// is taken, and later items of other keys that are still running at the end are cancelled.
    ///
    /// ```
    /// use futures::{StreamExt, stream};
    /// use weirgate::FlowExt;
    ///
    /// # #[tokio::main(flavor = "current_thread")] async fn main() {
    /// let edits = stream::iter([("ann", "1"), ("ann", "x"), ("ann", "3")]);
    /// let applied = edits.try_map_per_key(16, |edit| edit.0, async move |edit| edit.1.parse::<u8>());
    /// assert!(matches!(applied.collect::<Vec<_>>().await[..], [Ok(1), Err(_)]));
    /// # }
    /// ```
    ///
    /// # Panics
    ///
    /// If `limit` is 0.
    #[track_caller]
    fn try_map_per_key<G, K, F, Fut, T, U, E>(
        self,
        limit: usize,
        key: G,
        f: F,
    ) -> MapPerKey<Self, G, K, F, T, Result<U, E>>
    where
        Self: Stream<Item = T>,
        G: FnMut(&T) -> K,
        K: Hash + Eq + Clone + Send + 'static,
        F: FnOnce(T) -> Fut + Clone + Send + 'static,
        Fut: Future<Output = Result<U, E>> + Send + 'static,
        T: Send + 'static,
        U: Send + 'static,
        E: Send + 'static,
    {
        self.map_per_key(limit, key, f).until(Result::is_err)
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
    #[track_caller]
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
    /// The stream is not polled until the subject has a reader, so subscribe all who must see the
    /// first value before this call. Dropping the task stops the feed,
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
        spawn(share(Box::pin(self), subject, Ok), Context::background())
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
        spawn(
            share(Box::pin(self), subject, identity),
            Context::background(),
        )
    }

    /// Windows of `size` items, each starting `step` items after the one before.
    ///
    /// Only full windows are given, unless you add [`partial`](crate::stream::Windowed::partial).
    /// A `step` above `size` skips the items between windows. An item is cloned only for
    /// windows that overlap.
    ///
    /// ```
    /// use futures::{StreamExt, stream};
    /// use weirgate::FlowExt;
    ///
    /// # #[tokio::main(flavor = "current_thread")] async fn main() {
    /// let windows: Vec<_> = stream::iter(1..=8).windowed(3, 2).collect().await;
    /// assert_eq!(windows, [[1, 2, 3], [3, 4, 5], [5, 6, 7]]);
    /// # }
    /// ```
    ///
    /// # Panics
    ///
    /// If `size` or `step` is 0.
    #[track_caller]
    #[doc(alias("bufferCount", "buffer", "window"))]
    fn windowed(self, size: usize, step: usize) -> Windowed<Self, Self::Item>
    where
        Self::Item: Clone,
    {
        Windowed::new(self, size, step)
    }

    /// Every run of `size` neighbours: [`windowed`](Self::windowed) with a step of 1.
    ///
    /// ```
    /// use futures::{StreamExt, stream};
    /// use weirgate::FlowExt;
    ///
    /// # #[tokio::main(flavor = "current_thread")] async fn main() {
    /// let windows: Vec<_> = stream::iter(1..=4).sliding(3).collect().await;
    /// assert_eq!(windows, [[1, 2, 3], [2, 3, 4]]);
    /// # }
    /// ```
    ///
    /// # Panics
    ///
    /// If `size` is 0.
    #[track_caller]
    #[doc(alias("bufferCount", "windows"))]
    fn sliding(self, size: usize) -> Windowed<Self, Self::Item>
    where
        Self::Item: Clone,
    {
        Windowed::new(self, size, 1)
    }

    /// For each item, the newest `size` items so far. When the input ends, the window shrinks
    /// from the front, down to the last item.
    ///
    /// ```
    /// use futures::{StreamExt, stream};
    /// use weirgate::FlowExt;
    ///
    /// # #[tokio::main(flavor = "current_thread")] async fn main() {
    /// let windows: Vec<_> = stream::iter(1..=3).buffered_sliding(2).collect().await;
    /// assert_eq!(windows, [vec![1], vec![1, 2], vec![2, 3], vec![3]]);
    /// # }
    /// ```
    ///
    /// # Panics
    ///
    /// If `size` is 0.
    #[track_caller]
    #[doc(alias("bufferedSliding"))]
    fn buffered_sliding(self, size: usize) -> BufferedSliding<Self, Self::Item>
    where
        Self::Item: Clone,
    {
        BufferedSliding::new(self, size)
    }

    /// Gathers neighbours with equal keys.
    ///
    /// A run is given when the key changes, when it has `max_len` items, or when the input ends.
    ///
    /// ```
    /// use futures::{StreamExt, stream};
    /// use weirgate::FlowExt;
    ///
    /// # #[tokio::main(flavor = "current_thread")] async fn main() {
    /// let runs = stream::iter([10, 11, 20, 12]).buffer_until_changed(8, |n| n / 10);
    /// assert_eq!(runs.collect::<Vec<_>>().await, [vec![10, 11], vec![20], vec![12]]);
    /// # }
    /// ```
    ///
    /// # Panics
    ///
    /// If `max_len` is 0.
    #[track_caller]
    #[doc(alias("bufferUntilChanged", "chunk_by"))]
    fn buffer_until_changed<F, K>(
        self,
        max_len: usize,
        key: F,
    ) -> BufferUntilChanged<Self, F, K, Self::Item>
    where
        F: FnMut(&Self::Item) -> K,
        K: PartialEq,
    {
        BufferUntilChanged::new(self, max_len, key)
    }

    /// Each item after the first, as `(previous, item)`.
    ///
    /// ```
    /// use futures::{StreamExt, stream};
    /// use weirgate::FlowExt;
    ///
    /// # #[tokio::main(flavor = "current_thread")] async fn main() {
    /// let changes = stream::iter([3, 5, 4]).pairwise().map(|(old, new)| new - old);
    /// assert_eq!(changes.collect::<Vec<_>>().await, [2, -1]);
    /// # }
    /// ```
    #[doc(alias("zipWithNext", "tuple_windows"))]
    fn pairwise(self) -> Pairwise<Self, Self::Item>
    where
        Self::Item: Clone,
    {
        Pairwise::new(self)
    }

    /// The last `n` items, once the input has ended.
    ///
    /// With an `n` of 0 it still reads the input to its end.
    ///
    /// ```
    /// use futures::{StreamExt, stream};
    /// use weirgate::FlowExt;
    ///
    /// # #[tokio::main(flavor = "current_thread")] async fn main() {
    /// let last: Vec<_> = stream::iter(1..=5).take_last(2).collect().await;
    /// assert_eq!(last, [4, 5]);
    /// # }
    /// ```
    #[doc(alias("takeLast"))]
    fn take_last(self, n: usize) -> TakeLast<Self, Self::Item> {
        TakeLast::new(self, n)
    }

    /// All but the last `n` items. Each is given once `n` more have come.
    ///
    /// ```
    /// use futures::{StreamExt, stream};
    /// use weirgate::FlowExt;
    ///
    /// # #[tokio::main(flavor = "current_thread")] async fn main() {
    /// let first: Vec<_> = stream::iter(1..=5).skip_last(2).collect().await;
    /// assert_eq!(first, [1, 2, 3]);
    /// # }
    /// ```
    #[doc(alias("skipLast", "dropLast"))]
    fn skip_last(self, n: usize) -> SkipLast<Self, Self::Item> {
        SkipLast::new(self, n)
    }

    /// Drops each item that equals the last one given.
    ///
    /// ```
    /// use futures::{StreamExt, stream};
    /// use weirgate::FlowExt;
    ///
    /// # #[tokio::main(flavor = "current_thread")] async fn main() {
    /// let changes = stream::iter([1, 1, 2, 2, 1]).distinct_until_changed();
    /// assert_eq!(changes.collect::<Vec<_>>().await, [1, 2, 1]);
    /// # }
    /// ```
    #[doc(alias("distinctUntilChanged", "dedup"))]
    fn distinct_until_changed(self) -> DistinctUntilChanged<Self, Self::Item>
    where
        Self::Item: PartialEq + Clone,
    {
        DistinctUntilChanged::new(self)
    }

    /// Drops each item whose key equals that of the last one given.
    ///
    /// ```
    /// use futures::{StreamExt, stream};
    /// use weirgate::FlowExt;
    ///
    /// # #[tokio::main(flavor = "current_thread")] async fn main() {
    /// let changes = stream::iter([10, 11, 20, 12]).distinct_until_changed_by(|n| n / 10);
    /// assert_eq!(changes.collect::<Vec<_>>().await, [10, 20, 12]);
    /// # }
    /// ```
    #[doc(alias("distinctUntilChangedBy", "distinctUntilKeyChanged", "dedup_by_key"))]
    fn distinct_until_changed_by<F, K>(self, key: F) -> DistinctUntilChangedBy<Self, F, K>
    where
        F: FnMut(&Self::Item) -> K,
        K: PartialEq,
    {
        DistinctUntilChangedBy::new(self, key)
    }

    /// Gives a seed, and then the accumulator after each item.
    ///
    /// `seed` is called at the first poll, and its value is given without waiting for the input.
    ///
    /// ```
    /// use futures::{StreamExt, stream};
    /// use weirgate::FlowExt;
    ///
    /// # #[tokio::main(flavor = "current_thread")] async fn main() {
    /// let balances = stream::iter(1..=3).scan_with(|| 100, |sum, n| sum + n);
    /// assert_eq!(balances.collect::<Vec<_>>().await, [100, 101, 103, 106]);
    /// # }
    /// ```
    #[doc(alias("scanWith", "runningFold"))]
    fn scan_with<G, F, A>(self, seed: G, f: F) -> ScanWith<Self, G, F, A>
    where
        G: FnOnce() -> A,
        F: FnMut(A, Self::Item) -> A,
        A: Clone,
    {
        ScanWith::new(self, seed, f)
    }

    /// Runs any operators over the `Ok` values of a stream that can fail.
    ///
    /// At the first `Err` the input is dropped and the values end, so the operators flush what
    /// they hold. What they then have ready is given, up to 1,024 more outputs. The error follows,
    /// and ends the stream.
    ///
    /// The operators are dropped at that point, with whatever they were still waiting for: a timer,
    /// another stream or work in progress. [`drain`](crate::stream::OnOk::drain) waits for them to end.
    ///
    /// ```
    /// use futures::{StreamExt, stream};
    /// use weirgate::FlowExt;
    ///
    /// # #[tokio::main(flavor = "current_thread")] async fn main() {
    /// let rows = stream::iter([Ok(1), Ok(2), Ok(3), Err("lost"), Ok(4)]);
    /// let batches: Vec<_> = rows.on_ok(|values| values.chunks(2)).collect().await;
    /// assert_eq!(batches, [Ok(vec![1, 2]), Ok(vec![3]), Err("lost")]);
    /// # }
    /// ```
    #[doc(alias = "process_results")]
    fn on_ok<F, R, T, E>(self, operators: F) -> OnOk<R, E>
    where
        Self: Stream<Item = Result<T, E>>,
        F: FnOnce(OkValues<Self, E>) -> R,
        R: Stream,
    {
        OnOk::new(self, operators)
    }

    /// At the first `Err`, drops the input and goes on with the stream that `f` makes of the error.
    ///
    /// The fallback's own errors are passed on.
    ///
    /// ```
    /// use futures::{StreamExt, stream};
    /// use weirgate::FlowExt;
    ///
    /// # #[tokio::main(flavor = "current_thread")] async fn main() {
    /// let live = stream::iter([Ok(1), Err("lost"), Ok(2)]);
    /// let prices = live.resume_on_error(|_error| stream::iter([Ok(8), Ok(9)]));
    /// assert_eq!(prices.collect::<Vec<_>>().await, [Ok(1), Ok(8), Ok(9)]);
    /// # }
    /// ```
    #[doc(alias("catch", "catchError", "onErrorResume", "onErrorResumeNext"))]
    fn resume_on_error<F, R, T, E>(self, f: F) -> ResumeOnError<Self, F, R>
    where
        Self: Stream<Item = Result<T, E>>,
        F: FnOnce(E) -> R,
        R: Stream<Item = Result<T, E>>,
    {
        ResumeOnError::new(self, f)
    }

    /// Gathers items, and gives them once there are `max_len`, `max_wait` after the first of them, or
    /// when the input ends.
    ///
    /// A batch is never empty. [`max_weight`](crate::stream::Batch::max_weight) bounds its bytes too.
    /// A `max_wait` of zero gives each item alone; for all that is ready, use `futures`'
    /// `ready_chunks`. The input is not read while the consumer is busy: see [Time](FlowExt#time).
    ///
    /// ```text
    /// ms      0   40  80  120 160 200 240 280 320
    /// input   a   b   c               d|
    /// output      [ab]          [c]   [d]|
    /// ```
    ///
    /// ```
    /// use std::time::Duration;
    /// use futures::{StreamExt, stream};
    /// use weirgate::FlowExt;
    ///
    /// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
    /// let ms = Duration::from_millis;
    /// # let gaps = stream::iter([('a', 0), ('b', 40), ('c', 40), ('d', 160)]);
    /// # let input = gaps.then(async |(item, gap)| { tokio::time::sleep(ms(gap)).await; item });
    /// let output: Vec<_> = input.batch(2, ms(100)).collect().await;
    /// assert_eq!(output, [vec!['a', 'b'], vec!['c'], vec!['d']]);
    /// # }
    /// ```
    ///
    /// # Panics
    ///
    /// If `max_len` is 0.
    #[track_caller]
    #[doc(alias(
        "bufferTime",
        "bufferTimeout",
        "chunked",
        "chunks_timeout",
        "groupedWithin"
    ))]
    fn batch(self, max_len: usize, max_wait: Duration) -> Batch<Self, Self::Item> {
        Batch::new(self, max_len, Duration::MAX).max_wait(max_wait)
    }

    /// Gives an item once `quiet` has passed without a newer one.
    ///
    /// The end of the input gives the waiting item at once. An input that is never quiet gives
    /// nothing, unless you set [`max_wait`](crate::stream::Debounce::max_wait). A `quiet` of zero
    /// passes every item on. Items that pile up while the consumer is busy are one burst: see
    /// [Time](FlowExt#time).
    ///
    /// ```text
    /// ms      0   40  80  120 160 200 240 280 320
    /// input   a   b   c               d|
    /// output                    c     d|
    /// ```
    ///
    /// ```
    /// use std::time::Duration;
    /// use futures::{StreamExt, stream};
    /// use weirgate::FlowExt;
    ///
    /// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
    /// let ms = Duration::from_millis;
    /// # let gaps = stream::iter([('a', 0), ('b', 40), ('c', 40), ('d', 160)]);
    /// # let input = gaps.then(async |(item, gap)| { tokio::time::sleep(ms(gap)).await; item });
    /// let output: Vec<_> = input.debounce(ms(100)).collect().await;
    /// assert_eq!(output, ['c', 'd']);
    /// # }
    /// ```
    #[doc(alias("debounceTime", "throttleWithTimeout"))]
    fn debounce(self, quiet: Duration) -> Debounce<Self, Self::Item> {
        Debounce::new(self, quiet)
    }

    /// As [`debounce`](Self::debounce), but gives all the items of a burst.
    ///
    /// A batch is never empty, and is given at once when it has `max_len` items.
    /// [`max_wait`](crate::stream::DebounceBatch::max_wait) bounds how long its first item waits.
    ///
    /// ```text
    /// ms      0   40  80  120 160 200 240 280 320
    /// input   a   b   c               d|
    /// output                    [abc] [d]|
    /// ```
    ///
    /// ```
    /// use std::time::Duration;
    /// use futures::{StreamExt, stream};
    /// use weirgate::FlowExt;
    ///
    /// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
    /// let ms = Duration::from_millis;
    /// # let gaps = stream::iter([('a', 0), ('b', 40), ('c', 40), ('d', 160)]);
    /// # let input = gaps.then(async |(item, gap)| { tokio::time::sleep(ms(gap)).await; item });
    /// let output: Vec<_> = input.debounce_batch(ms(100), 64).collect().await;
    /// assert_eq!(output, [vec!['a', 'b', 'c'], vec!['d']]);
    /// # }
    /// ```
    ///
    /// # Panics
    ///
    /// If `max_len` is 0.
    #[track_caller]
    #[doc(alias("bufferDebounce", "debouncedBuffer", "bufferingDebounce"))]
    fn debounce_batch(self, quiet: Duration, max_len: usize) -> DebounceBatch<Self, Self::Item> {
        DebounceBatch::new(self, quiet, max_len)
    }

    /// Gives an item at once, then drops those that follow it within `period`. See [Time](FlowExt#time).
    ///
    /// ```text
    /// ms      0   40  80  120 160 200 240 280 320
    /// input   a   b   c               d|
    /// output  a                       d|
    /// ```
    ///
    /// ```
    /// use std::time::Duration;
    /// use futures::{StreamExt, stream};
    /// use weirgate::FlowExt;
    ///
    /// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
    /// let ms = Duration::from_millis;
    /// # let gaps = stream::iter([('a', 0), ('b', 40), ('c', 40), ('d', 160)]);
    /// # let input = gaps.then(async |(item, gap)| { tokio::time::sleep(ms(gap)).await; item });
    /// let output: Vec<_> = input.throttle_leading(ms(100)).collect().await;
    /// assert_eq!(output, ['a', 'd']);
    /// # }
    /// ```
    #[doc(alias("throttleFirst", "throttleTime"))]
    fn throttle_leading(self, period: Duration) -> Throttle<Self, Self::Item> {
        Throttle::new(self, Edge::Leading, period)
    }

    /// An item opens a window of `period`, and the window's last item is given when it closes.
    ///
    /// The end of the input does not cut a window short. An item that comes just as one window
    /// closes opens the next.
    ///
    /// ```text
    /// ms      0   40  80  120 160 200 240 280 320
    /// input   a   b   c               d|
    /// output            c                       d|
    /// ```
    ///
    /// ```
    /// use std::time::Duration;
    /// use futures::{StreamExt, stream};
    /// use weirgate::FlowExt;
    ///
    /// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
    /// let ms = Duration::from_millis;
    /// # let gaps = stream::iter([('a', 0), ('b', 40), ('c', 40), ('d', 160)]);
    /// # let input = gaps.then(async |(item, gap)| { tokio::time::sleep(ms(gap)).await; item });
    /// let output: Vec<_> = input.throttle_trailing(ms(100)).collect().await;
    /// assert_eq!(output, ['c', 'd']);
    /// # }
    /// ```
    #[doc(alias("audit", "auditTime"))]
    fn throttle_trailing(self, period: Duration) -> Throttle<Self, Self::Item> {
        Throttle::new(self, Edge::Trailing, period)
    }

    /// Gives an item at once, and after `period` the last of those that followed it, if any.
    ///
    /// Every output opens a window, so no two are closer than `period`. The input's last item is
    /// always given, and the end of the input does not cut its window short.
    ///
    /// ```text
    /// ms      0   40  80  120 160 200 240 280 320
    /// input   a   b   c               d|
    /// output  a         c             d|
    /// ```
    ///
    /// ```
    /// use std::time::Duration;
    /// use futures::{StreamExt, stream};
    /// use weirgate::FlowExt;
    ///
    /// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
    /// let ms = Duration::from_millis;
    /// # let gaps = stream::iter([('a', 0), ('b', 40), ('c', 40), ('d', 160)]);
    /// # let input = gaps.then(async |(item, gap)| { tokio::time::sleep(ms(gap)).await; item });
    /// let output: Vec<_> = input.throttle_both(ms(100)).collect().await;
    /// assert_eq!(output, ['a', 'c', 'd']);
    /// # }
    /// ```
    #[doc(alias("throttleLatest", "throttleTime"))]
    fn throttle_both(self, period: Duration) -> Throttle<Self, Self::Item> {
        Throttle::new(self, Edge::Both, period)
    }

    /// At each tick of a fixed clock, gives the newest item since the tick before, if there is one.
    ///
    /// The clock starts at the first poll and ticks every `period`, whatever the input does. An item
    /// that is taken just at a tick belongs to the next. The stream ends with its input, and drops
    /// an item whose tick has not come: [`throttle_trailing`](Self::throttle_trailing) always gives
    /// the last item.
    ///
    /// ```text
    /// ms      0   40  80  120 160 200 240 280 320
    /// input   a   b   c               d|
    /// output            c              |
    /// ```
    ///
    /// ```
    /// use std::time::Duration;
    /// use futures::{StreamExt, stream};
    /// use weirgate::FlowExt;
    ///
    /// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
    /// let ms = Duration::from_millis;
    /// # let gaps = stream::iter([('a', 0), ('b', 40), ('c', 40), ('d', 160)]);
    /// # let input = gaps.then(async |(item, gap)| { tokio::time::sleep(ms(gap)).await; item });
    /// let output: Vec<_> = input.sample(ms(100)).collect().await;
    /// assert_eq!(output, ['c']);
    /// # }
    /// ```
    ///
    /// # Panics
    ///
    /// If `period` is zero.
    #[track_caller]
    #[doc(alias("sampleTime", "throttleLast"))]
    fn sample(self, period: Duration) -> Sample<Self, Self::Item> {
        Sample::new(self, period)
    }

    /// Gives the items as `Ok`, until the input keeps the consumer waiting for `limit`. Then it
    /// drops the input, gives one `Err` and ends.
    ///
    /// A wait starts when the consumer asks and no item is ready, so the time spent on the previous
    /// item does not count. An item that is ready wins over the timer.
    ///
    /// ```text
    /// ms      0   40  80  120 160 200 240 280 320
    /// input   a   b   c               d|
    /// output  a   b   c         Err|
    /// ```
    ///
    /// ```
    /// use std::time::Duration;
    /// use futures::{StreamExt, stream};
    /// use weirgate::FlowExt;
    ///
    /// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
    /// let ms = Duration::from_millis;
    /// # let gaps = stream::iter([('a', 0), ('b', 40), ('c', 40), ('d', 160)]);
    /// # let input = gaps.then(async |(item, gap)| { tokio::time::sleep(ms(gap)).await; item });
    /// let output: Vec<_> = input.idle_timeout(ms(100)).collect().await;
    /// assert_eq!(output, [Ok('a'), Ok('b'), Ok('c'), Err(weirgate::DeadlineExceeded)]);
    /// # }
    /// ```
    ///
    /// # Cancel safety
    ///
    /// Dropping a `next()` loses no item. The wait that it started goes on.
    #[doc(alias("timeout", "idleTimeout"))]
    fn idle_timeout(self, limit: Duration) -> IdleTimeout<Self> {
        IdleTimeout::new(self, limit)
    }

    /// Drops items until `future` resolves, and passes on the rest.
    ///
    /// An item is dropped only if the future is still pending after the item was read. So the future
    /// wins a tie, and nothing sent after it resolved is lost. The stream ends with its input,
    /// whether or not the future has resolved.
    ///
    /// ```text
    /// input   -1-2-3-4-|
    /// future  ----x
    /// output  -----3-4-|
    /// ```
    ///
    /// ```
    /// use futures::{StreamExt, stream};
    /// use weirgate::FlowExt;
    ///
    /// # #[tokio::main(flavor = "current_thread")] async fn main() {
    /// let (open, opened) = tokio::sync::oneshot::channel();
    /// let mut open = Some(open);
    /// let readings = stream::iter(1..=4).inspect(|&n| {
    ///     if n == 3 {
    ///         open.take().unwrap().send(()).unwrap();
    ///     }
    /// });
    /// assert_eq!(readings.skip_until(opened).collect::<Vec<_>>().await, [3, 4]);
    /// # }
    /// ```
    #[doc(alias("skipUntil", "dropUntil"))]
    fn skip_until<Fut: Future>(self, future: Fut) -> SkipUntil<Self, Fut, Self::Item> {
        SkipUntil::new(self, future)
    }

    /// Pairs each item with the latest item of `other`, and ends with this stream.
    ///
    /// Items that come before the first of `other` are dropped. What `other` has ready is read
    /// after an item is taken and before it is paired. So `other` wins a tie, and no item gets a state
    /// older than one that was ready when the item was sent, from any thread. After 1,024 states in
    /// a row, the item goes on with the last of them.
    ///
    /// If several threads set the state, use a `watch` channel or a [`Subject`]. In Tokio's `mpsc`,
    /// a value that has been sent is not ready until the sends that began before it have finished.
    ///
    /// ```text
    /// input   -1---2--3----4--|
    /// other   ---a------b------c-
    /// output  -----2a-3a---4b-|
    /// ```
    ///
    /// ```
    /// use futures::{StreamExt, stream};
    /// use weirgate::FlowExt;
    ///
    /// # #[tokio::main(flavor = "current_thread")] async fn main() {
    /// let rates = stream::iter([90, 95]).chain(stream::pending());
    /// let orders = stream::iter(["tea", "jam"]).with_latest_from(rates);
    /// assert_eq!(orders.collect::<Vec<_>>().await, [("tea", 95), ("jam", 95)]);
    /// # }
    /// ```
    #[doc(alias = "withLatestFrom")]
    fn with_latest_from<O>(self, other: O) -> WithLatestFrom<Self, O, Self::Item, O::Item>
    where
        O: Stream<Item: Clone>,
    {
        WithLatestFrom::new(self, other)
    }

    /// Gives the latest items of both streams each time either has a new one, once both have had one.
    ///
    /// Two streams that are both ready take turns, this one first. The output ends when both have
    /// ended, or as soon as one ends without an item.
    ///
    /// The order in which the two were sent is not kept: an item may be paired with an older one of
    /// the other stream, and the newer pair then follows. Where that matters, use
    /// [`with_latest_from`](Self::with_latest_from).
    ///
    /// ```text
    /// input   -1-2-----3|
    /// other   -----a------b--|
    /// output  -----2a--3a-3b-|
    /// ```
    ///
    /// ```
    /// use futures::{StreamExt, stream};
    /// use weirgate::FlowExt;
    ///
    /// # #[tokio::main(flavor = "current_thread")] async fn main() {
    /// let pairs = stream::iter([1, 2]).combine_latest(stream::iter(['a', 'b']));
    /// assert_eq!(pairs.collect::<Vec<_>>().await, [(1, 'a'), (2, 'a'), (2, 'b')]);
    /// # }
    /// ```
    #[doc(alias("combine", "combineLatest", "combineLatestWith"))]
    fn combine_latest<O>(self, other: O) -> CombineLatest<Self, O, Self::Item, O::Item>
    where
        Self::Item: Clone,
        O: Stream<Item: Clone>,
    {
        CombineLatest::new(self, other)
    }

    /// Maps each item to a stream and gives the items of the newest, dropping the one before it.
    ///
    /// What the input has ready is read first, so a stream that is already out of date gives nothing;
    /// after 1,024 input items in a row, the newest stream is polled. The output ends when the
    /// input and the last stream have.
    ///
    /// ```text
    /// input   -a-----b|
    /// f(a)     --1--2--3|
    /// f(b)           --4--5|
    /// output  ---1--2--4--5|
    /// ```
    ///
    /// ```
    /// use futures::{StreamExt, stream};
    /// use weirgate::FlowExt;
    ///
    /// # #[tokio::main(flavor = "current_thread")] async fn main() {
    /// let typed = stream::iter(["r", "ru", "rust"]);
    /// let hits = typed.switch_map(|query| stream::iter([(query, 1), (query, 2)]));
    /// assert_eq!(hits.collect::<Vec<_>>().await, [("rust", 1), ("rust", 2)]);
    /// # }
    /// ```
    #[doc(alias("flatMapLatest", "switchMap"))]
    fn switch_map<F, I>(self, f: F) -> SwitchMap<Self, F, I>
    where
        F: FnMut(Self::Item) -> I,
        I: Stream,
    {
        SwitchMap::new(self, f)
    }

    /// Maps each item to a future and gives its output, unless a newer item comes first and drops it.
    ///
    /// This is [`switch_map`](Self::switch_map) for a future, so a newer item wins a tie, and the last
    /// item's future runs to its end. The future is polled by the consumer, and is not spawned.
    ///
    /// Between two polls the future stands still, and keeps any permit that it has. If the consumer
    /// needs the same limiter, `submit` the work inside the future.
    ///
    /// ```text
    /// ms      0   40  80  120 160 200 240 280 320 360
    /// input   a   b   c               d|
    /// output                    C               D|
    /// ```
    ///
    /// ```
    /// use std::time::Duration;
    /// use futures::{StreamExt, stream};
    /// use weirgate::FlowExt;
    ///
    /// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
    /// let ms = Duration::from_millis;
    /// # let gaps = stream::iter([('a', 0), ('b', 40), ('c', 40), ('d', 160)]);
    /// # let input = gaps.then(async |(item, gap)| { tokio::time::sleep(ms(gap)).await; item });
    /// let output = input.map_latest(async |letter| {
    ///     tokio::time::sleep(ms(100)).await;
    ///     letter.to_ascii_uppercase()
    /// });
    /// assert_eq!(output.collect::<Vec<_>>().await, ['C', 'D']);
    /// # }
    /// ```
    #[doc(alias("mapLatest", "collectLatest", "switchMapSingle"))]
    fn map_latest<F, Fut>(self, f: F) -> MapLatest<Self, F, Fut, Fut::Output>
    where
        F: FnMut(Self::Item) -> Fut,
        Fut: Future,
    {
        MapLatest::new(self, f)
    }

    /// Maps an item to a stream and gives its items. Until it ends, input is dropped without a call
    /// to `f`.
    ///
    /// An item that is ready just as the stream ends starts the next one. The output ends when the
    /// input and the last stream have.
    ///
    /// ```text
    /// input   -a--b-----c|
    /// f(a)     --1--2|
    /// f(c)              --3|
    /// output  ---1--2-----3|
    /// ```
    ///
    /// ```
    /// use futures::{StreamExt, stream};
    /// use weirgate::FlowExt;
    ///
    /// # #[tokio::main(flavor = "current_thread")] async fn main() {
    /// let clicks = stream::iter(["first", "second", "third"]);
    /// let saves = clicks.exhaust_map(|click| stream::iter([(click, "saving"), (click, "saved")]));
    /// assert_eq!(saves.collect::<Vec<_>>().await, [("first", "saving"), ("first", "saved")]);
    /// # }
    /// ```
    #[doc(alias("exhaustMap", "flatMapFirst"))]
    fn exhaust_map<F, I>(self, f: F) -> ExhaustMap<Self, F, I, I::Item>
    where
        F: FnMut(Self::Item) -> I,
        I: Stream,
    {
        ExhaustMap::new(self, f)
    }

    /// Reads this stream on a task of its own, at most `capacity` items ahead of the consumer.
    ///
    /// An item counts until `next` returns it. `overflow` says what happens while the buffer is full,
    /// and [`dropped`](crate::stream::Prefetch::dropped) counts the losses. The task starts at the
    /// first poll, with that poll's [`context`](crate::context), and dropping the stream cancels it.
    ///
    /// `prefetch(0, Overflow::DropNewest)` has no buffer: it drops each item that the consumer is not
    /// waiting for.
    ///
    /// ```text
    /// input          -1-2-3-4|
    /// consumer asks  ^---------^-^-^-^     capacity 2
    /// Wait           -1--------2-3-4-|
    /// DropNewest     -1--------2-3-|
    /// DropOldest     -1--------3-4-|
    /// ```
    ///
    /// ```
    /// use futures::{StreamExt, stream};
    /// use weirgate::{FlowExt, Overflow};
    ///
    /// # #[tokio::main(flavor = "current_thread")] async fn main() {
    /// let pages = stream::iter(1..=3).then(async |page| page * 10);
    /// let pages = pages.prefetch(2, Overflow::Wait);
    /// assert_eq!(pages.collect::<Vec<_>>().await, [10, 20, 30]);
    /// # }
    /// ```
    ///
    /// # Panics
    ///
    /// If `capacity` is 0 and `overflow` is not [`DropNewest`](Overflow::DropNewest). The consumer
    /// panics, after the items already read, if the input did or if the task's runtime shut down
    /// before the input ended.
    #[track_caller]
    #[doc(alias("buffer", "conflate"))]
    #[doc(alias("onBackpressureBuffer", "onBackpressureDrop", "onBackpressureLatest"))]
    fn prefetch(self, capacity: usize, overflow: Overflow) -> Prefetch<Self, Self::Item>
    where
        Self: Send + 'static,
        Self::Item: Send + 'static,
    {
        Prefetch::new(self, capacity, overflow)
    }

    /// Maps each item to a stream, runs up to `limit` of them at once on the runtime, and gives all
    /// the items of each in input order.
    ///
    /// Each stream is read at most `buffer` items ahead, also while the consumer is busy, and keeps
    /// its slot until the consumer has drained it. So at most `limit * buffer` items are held. Each
    /// gets the [`context`](crate::context) of the poll that started it, and dropping the output
    /// cancels them all.
    ///
    /// ```text
    /// input   -a-b|
    /// f(a)     ----1-----2|
    /// f(b)       -3--4---------5|
    /// output  -----1-----2-34--5|
    /// ```
    ///
    /// ```
    /// use futures::{StreamExt, stream};
    /// use weirgate::FlowExt;
    ///
    /// # #[tokio::main(flavor = "current_thread")] async fn main() {
    /// let rows = stream::iter([10, 20]).concat_map_eager(4, 16, |page| stream::iter(page..page + 2));
    /// assert_eq!(rows.collect::<Vec<_>>().await, [10, 11, 20, 21]);
    /// # }
    /// ```
    ///
    /// # Panics
    ///
    /// If `limit` or `buffer` is 0. The consumer panics when it reaches the point at which an inner
    /// stream did, or at which one was cut short by the shutdown of its runtime.
    #[track_caller]
    #[doc(alias("concatMapEager", "flatMapSequential", "flatMapConcatEager"))]
    fn concat_map_eager<F, I>(
        self,
        limit: usize,
        buffer: usize,
        f: F,
    ) -> ConcatMapEager<Self, F, I::Item>
    where
        F: FnMut(Self::Item) -> I,
        I: Stream<Item: Send + 'static> + Send + 'static,
    {
        ConcatMapEager::new(self, limit, buffer, f)
    }
}

impl<S: Stream> FlowExt for S {}

/// The stream of [`map_per_key`](FlowExt::map_per_key).
pub type MapPerKey<S, G, K, F, T, R> = MapConcurrent<S, F, T, R, PerKey<G, K>>;
