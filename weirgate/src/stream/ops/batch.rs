//! Items gathered by count, weight and time.

use std::mem;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use futures_core::{FusedStream, Stream};
use pin_project_lite::pin_project;

use super::common::bursts::Bursts;
use crate::error::nonzero;

pin_project! {
    /// The stream of [`batch`](crate::FlowExt::batch).
    #[must_use = "streams do nothing unless polled"]
    pub struct Batch<S, T, W = fn(&T) -> usize> {
        #[pin]
        bursts: Bursts<S>,
        items: Vec<T>,
        max_len: usize,
        weight: Option<Weight<W>>,
    }
}

struct Weight<W> {
    of: W,
    /// Of the items that are held.
    total: usize,
    max: usize,
}

impl<S, T> Batch<S, T> {
    /// A batch also ends when the input has been `quiet`.
    #[track_caller]
    pub(crate) fn new(input: S, max_len: usize, quiet: Duration) -> Self {
        Self {
            bursts: Bursts::new(input, quiet),
            items: Vec::new(),
            max_len: nonzero("max_len", max_len),
            weight: None,
        }
    }

    pub(crate) fn max_wait(mut self, max_wait: Duration) -> Self {
        self.bursts.set_max_wait(max_wait);
        self
    }

    /// Also gives a batch as soon as its items weigh `max`, or the next item would take it past that.
    ///
    /// That item starts the next batch. One that is heavier than `max` is a batch of its own, so
    /// nothing is dropped. `weight` is called once for each item, and may give 0.
    ///
    /// ```
    /// use std::time::Duration;
    /// use futures::{StreamExt, stream};
    /// use weirgate::FlowExt;
    ///
    /// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
    /// let lines = stream::iter(["ab", "cd", "ef", "a long line", "g"]);
    /// let writes = lines.batch(100, Duration::from_secs(1)).max_weight(5, |line| line.len());
    /// let writes: Vec<_> = writes.map(|lines| lines.concat()).collect().await;
    /// assert_eq!(writes, ["abcd", "ef", "a long line", "g"]);
    /// # }
    /// ```
    ///
    /// # Panics
    ///
    /// If `max` is 0.
    #[track_caller]
    #[doc(alias("groupedWeightedWithin", "max_bytes"))]
    pub fn max_weight<W: FnMut(&T) -> usize>(self, max: usize, mut weight: W) -> Batch<S, T, W> {
        let held = self.items.iter().map(&mut weight);
        Batch {
            weight: Some(Weight {
                total: held.fold(0, usize::saturating_add),
                max: nonzero("max", max),
                of: weight,
            }),
            bursts: self.bursts,
            items: self.items,
            max_len: self.max_len,
        }
    }
}

impl<S: Stream<Item = T>, T, W: FnMut(&T) -> usize> Batch<S, T, W> {
    /// Reads until the batch ends, and gives the item that did not fit into it, with its weight.
    #[inline]
    fn poll_fill(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<(T, usize)>> {
        let this = self.project();
        let (items, max_len) = (this.items, *this.max_len);
        let mut push = |item| {
            items.push(item);
            items.len() < max_len
        };
        let Some(weight) = this.weight else {
            return this.bursts.poll_burst(cx, push).map(|()| None);
        };
        if weight.total >= weight.max {
            this.bursts.end_burst();
            return Poll::Ready(None);
        }
        let mut left_over = None;
        let mut is_first = !this.bursts.is_open();
        ready!(this.bursts.poll_burst(cx, |item| {
            let added = (weight.of)(&item);
            if !mem::take(&mut is_first) && added > weight.max - weight.total {
                left_over = Some((item, added));
                return false;
            }
            weight.total += added;
            push(item) && weight.total < weight.max
        }));
        Poll::Ready(left_over)
    }
}

impl<S: Stream<Item = T>, T, W: FnMut(&T) -> usize> Stream for Batch<S, T, W> {
    type Item = Vec<T>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Vec<T>>> {
        let left_over = ready!(self.as_mut().poll_fill(cx));
        let this = self.project();
        // A full batch is likely to be followed by another.
        let is_full = this.items.len() == *this.max_len || left_over.is_some();
        let room = if is_full { this.items.len() } else { 0 };
        let batch = mem::replace(this.items, Vec::with_capacity(room));
        if let Some(weight) = this.weight {
            weight.total = 0;
            if let Some((item, added)) = left_over {
                this.items.push(item);
                weight.total = added;
                this.bursts.start_burst();
            }
        }
        Poll::Ready((!batch.is_empty()).then_some(batch))
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        self.bursts
            .input()
            .hint_batches(self.items.len(), self.max_len)
    }
}

impl<S: Stream<Item = T>, T, W: FnMut(&T) -> usize> FusedStream for Batch<S, T, W> {
    fn is_terminated(&self) -> bool {
        self.bursts.is_terminated()
    }
}

opaque_debug!(Batch<S, T, W>);
