//! The methods of `FlowExt` that deal in time.

macro_rules! timing_methods {
    () => {
        /// Gives an item once `quiet` has passed without a newer one.
        ///
        /// The end of the input gives the waiting item at once. An input that is never quiet gives
        /// nothing, unless you set [`max_wait`](crate::stream::Debounce::max_wait). A timer that is due
        /// is served before the next item, so a `quiet` of zero passes every item on.
        ///
        /// Time counts from when an item is taken from the input: those that pile up while the
        /// consumer is busy are one burst.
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
        /// let input = stream::iter([('a', 0), ('b', 40), ('c', 40), ('d', 160)]).then(async |(item, gap)| {
        ///     tokio::time::sleep(ms(gap)).await;
        ///     item
        /// });
        /// let output: Vec<_> = input.debounce(ms(100)).collect().await;
        /// assert_eq!(output, ['c', 'd']);
        /// # }
        /// ```
        ///
        /// # Cancel safety
        ///
        /// Dropping a `next()` loses no item and restarts no timer.
        #[doc(alias("debounceTime", "throttleWithTimeout"))]
        fn debounce(self, quiet: std::time::Duration) -> crate::stream::Debounce<Self, Self::Item> {
            crate::stream::Debounce::new(self, quiet)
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
        /// let input = stream::iter([('a', 0), ('b', 40), ('c', 40), ('d', 160)]).then(async |(item, gap)| {
        ///     tokio::time::sleep(ms(gap)).await;
        ///     item
        /// });
        /// let output: Vec<_> = input.debounce_batch(ms(100), 64).collect().await;
        /// assert_eq!(output, [vec!['a', 'b', 'c'], vec!['d']]);
        /// # }
        /// ```
        ///
        /// # Panics
        ///
        /// If `max_len` is 0.
        ///
        /// # Cancel safety
        ///
        /// Dropping a `next()` loses no item and restarts no timer.
        #[track_caller]
        #[doc(alias("bufferDebounce", "debouncedBuffer"))]
        fn debounce_batch(
            self,
            quiet: std::time::Duration,
            max_len: usize,
        ) -> crate::stream::DebounceBatch<Self, Self::Item> {
            crate::stream::DebounceBatch::new(self, quiet, max_len)
        }

        /// Gives an item at once, then drops those that follow it within `period`.
        ///
        /// Time counts from when an item is taken from the input. Among ready items that come
        /// microseconds apart, the throttles read the clock only once in up to 32 items.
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
        /// let input = stream::iter([('a', 0), ('b', 40), ('c', 40), ('d', 160)]).then(async |(item, gap)| {
        ///     tokio::time::sleep(ms(gap)).await;
        ///     item
        /// });
        /// let output: Vec<_> = input.throttle_leading(ms(100)).collect().await;
        /// assert_eq!(output, ['a', 'd']);
        /// # }
        /// ```
        ///
        /// # Cancel safety
        ///
        /// Dropping a `next()` loses no item and restarts no timer.
        #[doc(alias("throttleFirst", "throttleTime"))]
        fn throttle_leading(
            self,
            period: std::time::Duration,
        ) -> crate::stream::Throttle<Self, Self::Item> {
            crate::stream::Throttle::new(self, crate::stream::throttle::Edge::Leading, period)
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
        /// let input = stream::iter([('a', 0), ('b', 40), ('c', 40), ('d', 160)]).then(async |(item, gap)| {
        ///     tokio::time::sleep(ms(gap)).await;
        ///     item
        /// });
        /// let output: Vec<_> = input.throttle_trailing(ms(100)).collect().await;
        /// assert_eq!(output, ['c', 'd']);
        /// # }
        /// ```
        ///
        /// # Cancel safety
        ///
        /// Dropping a `next()` loses no item and restarts no timer.
        #[doc(alias("auditTime", "throttleLast", "sample"))]
        fn throttle_trailing(
            self,
            period: std::time::Duration,
        ) -> crate::stream::Throttle<Self, Self::Item> {
            crate::stream::Throttle::new(self, crate::stream::throttle::Edge::Trailing, period)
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
        /// let input = stream::iter([('a', 0), ('b', 40), ('c', 40), ('d', 160)]).then(async |(item, gap)| {
        ///     tokio::time::sleep(ms(gap)).await;
        ///     item
        /// });
        /// let output: Vec<_> = input.throttle_both(ms(100)).collect().await;
        /// assert_eq!(output, ['a', 'c', 'd']);
        /// # }
        /// ```
        ///
        /// # Cancel safety
        ///
        /// Dropping a `next()` loses no item and restarts no timer.
        #[doc(alias("throttleLatest", "throttleTime"))]
        fn throttle_both(
            self,
            period: std::time::Duration,
        ) -> crate::stream::Throttle<Self, Self::Item> {
            crate::stream::Throttle::new(self, crate::stream::throttle::Edge::Both, period)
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
        /// let input = stream::iter([('a', 0), ('b', 40), ('c', 40), ('d', 160)]).then(async |(item, gap)| {
        ///     tokio::time::sleep(ms(gap)).await;
        ///     item
        /// });
        /// let output: Vec<_> = input.idle_timeout(ms(100)).collect().await;
        /// assert_eq!(output, [Ok('a'), Ok('b'), Ok('c'), Err(weirgate::DeadlineExceeded)]);
        /// # }
        /// ```
        ///
        /// # Cancel safety
        ///
        /// Dropping a `next()` loses no item. The wait that it started goes on.
        #[doc(alias("timeout", "idleTimeout"))]
        fn idle_timeout(self, limit: std::time::Duration) -> crate::stream::IdleTimeout<Self> {
            crate::stream::IdleTimeout::new(self, limit)
        }
    };
}
pub(super) use timing_methods;
