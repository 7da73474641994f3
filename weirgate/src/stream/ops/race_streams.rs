//! The stream that gives an item first.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use futures_core::{FusedStream, Stream};
use tokio::task::coop;

use crate::budget;

/// Mirrors the first of `streams` to give an item, and drops the others at that moment.
///
/// A stream that ends without an item leaves the race, and the result is empty if all do. Of
/// several that are ready at the first poll, the first in `streams` wins.
///
/// ```text
/// first   ----1-2-3|
/// second  --a-----b--|
/// output  --a-----b--|
/// ```
///
/// ```
/// use futures::{StreamExt, stream};
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() {
/// let mirrors = [stream::pending().boxed(), stream::iter([1, 2]).boxed()];
/// assert_eq!(weirgate::race_streams(mirrors).collect::<Vec<_>>().await, [1, 2]);
/// # }
/// ```
#[doc(alias("amb", "ambWith", "raceWith"))]
pub fn race_streams<S: Stream>(streams: impl IntoIterator<Item = S>) -> RaceStreams<S> {
    RaceStreams {
        candidates: streams.into_iter().map(Box::pin).collect(),
        winner: None,
    }
}

/// The stream of [`race_streams`].
#[derive(Debug)]
#[must_use = "streams do nothing unless polled"]
pub struct RaceStreams<S> {
    /// Empty once the race is decided.
    candidates: Vec<Pin<Box<S>>>,
    winner: Option<Pin<Box<S>>>,
}

impl<S: Stream> RaceStreams<S> {
    fn poll_race(&mut self, cx: &mut Context<'_>) -> Poll<Option<S::Item>> {
        // With no budget, a ready candidate could lose to a later one that needs none.
        ready!(budget::poll_remaining(cx));
        let mut index = 0;
        while let Some(candidate) = self.candidates.get_mut(index) {
            match candidate.as_mut().poll_next(cx) {
                Poll::Ready(Some(item)) => {
                    self.winner = Some(self.candidates.swap_remove(index));
                    self.candidates = Vec::new();
                    return Poll::Ready(Some(item));
                }
                Poll::Ready(None) => drop(self.candidates.remove(index)),
                Poll::Pending if coop::has_budget_remaining() => index += 1,
                Poll::Pending => {
                    // The candidates that this one left no budget for go first next time.
                    self.candidates.rotate_left(index + 1);
                    cx.waker().wake_by_ref();
                    break;
                }
            }
        }
        if self.candidates.is_empty() {
            Poll::Ready(None)
        } else {
            Poll::Pending
        }
    }
}

impl<S: Stream> Stream for RaceStreams<S> {
    type Item = S::Item;

    #[inline]
    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<S::Item>> {
        let Some(winner) = &mut self.winner else {
            return self.poll_race(cx);
        };
        let item = ready!(winner.as_mut().poll_next(cx));
        if item.is_none() {
            self.winner = None;
        }
        Poll::Ready(item)
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        let streams = self.candidates.iter().chain(&self.winner);
        streams
            .map(Stream::size_hint)
            .reduce(|a, b| (a.0.min(b.0), a.1.zip(b.1).map(|(a, b)| a.max(b))))
            .unwrap_or((0, Some(0)))
    }
}

impl<S: Stream> FusedStream for RaceStreams<S> {
    fn is_terminated(&self) -> bool {
        self.candidates.is_empty() && self.winner.is_none()
    }
}
