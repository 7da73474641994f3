//! The methods of `FlowExt` that combine, flatten and read ahead.

macro_rules! combining_methods {
    () => {
        /// Drops items until `future` resolves, and passes on the rest.
        ///
        /// The future is polled before each item is read, so it wins a tie. The stream ends with its
        /// input, whether or not the future has resolved.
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
        ///     if n == 2 {
        ///         open.take().unwrap().send(()).unwrap();
        ///     }
        /// });
        /// assert_eq!(readings.skip_until(opened).collect::<Vec<_>>().await, [3, 4]);
        /// # }
        /// ```
        #[doc(alias("skipUntil", "dropUntil"))]
        fn skip_until<Fut: Future>(self, future: Fut) -> crate::stream::SkipUntil<Self, Fut> {
            crate::stream::SkipUntil::new(self, future)
        }

        /// Pairs each item with the latest item of `other`, and ends with this stream.
        ///
        /// Items that come before the first of `other` are dropped. What `other` has ready is read
        /// first, so it wins a tie; after 1,024 of its items in a row, this stream gets a turn.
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
        fn with_latest_from<O>(self, other: O) -> crate::stream::WithLatestFrom<Self, O, O::Item>
        where
            O: Stream<Item: Clone>,
        {
            crate::stream::WithLatestFrom::new(self, other)
        }

        /// Gives the latest items of both streams each time either has a new one, once both have had one.
        ///
        /// Two streams that are both ready take turns, this one first. The output ends when both have
        /// ended, or as soon as one ends without an item.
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
        fn combine_latest<O>(
            self,
            other: O,
        ) -> crate::stream::CombineLatest<Self, O, Self::Item, O::Item>
        where
            Self::Item: Clone,
            O: Stream<Item: Clone>,
        {
            crate::stream::CombineLatest::new(self, other)
        }

        /// Maps each item to a stream and gives the items of the newest, dropping the one before it.
        ///
        /// What the input has ready is read first, so a stream that is already out of date gives nothing;
        /// after 1,024 input items in a row, the newest stream gets a turn. The output ends when the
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
        fn switch_map<F, I>(self, f: F) -> crate::stream::SwitchMap<Self, F, I>
        where
            F: FnMut(Self::Item) -> I,
            I: Stream,
        {
            crate::stream::SwitchMap::new(self, f)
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
        fn exhaust_map<F, I>(self, f: F) -> crate::stream::ExhaustMap<Self, F, I, I::Item>
        where
            F: FnMut(Self::Item) -> I,
            I: Stream,
        {
            crate::stream::ExhaustMap::new(self, f)
        }

        /// Reads this stream on a task of its own, at most `capacity` items ahead of the consumer.
        ///
        /// An item counts until `next` returns it. `overflow` says what happens while the buffer is full,
        /// and [`dropped`](crate::stream::Prefetch::dropped) counts the losses. The task starts at the
        /// first poll, with that poll's [`context`](crate::context), and dropping the stream cancels it.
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
        /// If `capacity` is 0. The consumer panics, after the items already read, if the input did or if
        /// the task's runtime shut down before the input ended.
        #[track_caller]
        #[doc(alias("buffer", "conflate", "onBackpressureBuffer", "onBackpressureLatest"))]
        fn prefetch(
            self,
            capacity: usize,
            overflow: crate::stream::Overflow,
        ) -> crate::stream::Prefetch<Self, Self::Item>
        where
            Self: Send + 'static,
            Self::Item: Send + 'static,
        {
            crate::stream::Prefetch::new(self, capacity, overflow)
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
        ) -> crate::stream::ConcatMapEager<Self, F, I::Item>
        where
            F: FnMut(Self::Item) -> I,
            I: Stream<Item: Send + 'static> + Send + 'static,
        {
            crate::stream::ConcatMapEager::new(self, limit, buffer, f)
        }
    };
}
pub(super) use combining_methods;
