//! The methods of `FlowExt` that group, thin out or recover items, with no clock and no task.

macro_rules! window_methods {
    () => {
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
        fn windowed(self, size: usize, step: usize) -> crate::stream::Windowed<Self, Self::Item>
        where
            Self::Item: Clone,
        {
            crate::stream::Windowed::new(self, size, step)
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
        fn sliding(self, size: usize) -> crate::stream::Windowed<Self, Self::Item>
        where
            Self::Item: Clone,
        {
            crate::stream::Windowed::new(self, size, 1)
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
        fn buffered_sliding(self, size: usize) -> crate::stream::BufferedSliding<Self, Self::Item>
        where
            Self::Item: Clone,
        {
            crate::stream::BufferedSliding::new(self, size)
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
        ) -> crate::stream::BufferUntilChanged<Self, F, K, Self::Item>
        where
            F: FnMut(&Self::Item) -> K,
            K: PartialEq,
        {
            crate::stream::BufferUntilChanged::new(self, max_len, key)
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
        fn pairwise(self) -> crate::stream::Pairwise<Self, Self::Item>
        where
            Self::Item: Clone,
        {
            crate::stream::Pairwise::new(self)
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
        fn take_last(self, n: usize) -> crate::stream::TakeLast<Self, Self::Item> {
            crate::stream::TakeLast::new(self, n)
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
        fn skip_last(self, n: usize) -> crate::stream::SkipLast<Self, Self::Item> {
            crate::stream::SkipLast::new(self, n)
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
        fn distinct_until_changed(self) -> crate::stream::DistinctUntilChanged<Self, Self::Item>
        where
            Self::Item: PartialEq + Clone,
        {
            crate::stream::DistinctUntilChanged::new(self)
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
        fn distinct_until_changed_by<F, K>(
            self,
            key: F,
        ) -> crate::stream::DistinctUntilChangedBy<Self, F, K>
        where
            F: FnMut(&Self::Item) -> K,
            K: PartialEq,
        {
            crate::stream::DistinctUntilChangedBy::new(self, key)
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
        fn scan_with<G, F, A>(self, seed: G, f: F) -> crate::stream::ScanWith<Self, G, F, A>
        where
            G: FnOnce() -> A,
            F: FnMut(A, Self::Item) -> A,
            A: Clone,
        {
            crate::stream::ScanWith::new(self, seed, f)
        }

        /// Runs any operators over the `Ok` values of a stream that can fail.
        ///
        /// At the first `Err` the input is dropped and the values end, so the operators flush what
        /// they hold. The error follows their last output, and ends the stream. It therefore waits
        /// for as long as they go on: merge an endless stream outside `on_ok`, not inside.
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
        #[doc(alias("delayError", "process_results"))]
        fn on_ok<F, R, T, E>(self, operators: F) -> crate::stream::OnOk<R, E>
        where
            Self: Stream<Item = Result<T, E>>,
            F: FnOnce(crate::stream::OkValues<Self, E>) -> R,
            R: Stream,
        {
            crate::stream::OnOk::new(self, operators)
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
        fn resume_on_error<F, R, T, E>(self, f: F) -> crate::stream::ResumeOnError<Self, F, R>
        where
            Self: Stream<Item = Result<T, E>>,
            F: FnOnce(E) -> R,
            R: Stream<Item = Result<T, E>>,
        {
            crate::stream::ResumeOnError::new(self, f)
        }
    };
}
pub(super) use window_methods;
