//! Reading ahead of the consumer.

use std::fmt;
use std::panic::Location;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use futures_core::{FusedStream, Stream};

use super::buffer::{ReadAhead, resume_failure};
use super::overflow::Overflow;
use crate::error::nonzero;
use crate::stream::hint::hint_plus;
use crate::watch::Site;

/// The stream of [`prefetch`](crate::FlowExt::prefetch).
#[must_use = "streams do nothing unless polled, and dropping this one cancels its task"]
pub struct Prefetch<S, T> {
    /// Moves to the reader at the first poll.
    input: Option<Pin<Box<S>>>,
    reader: Option<ReadAhead<T>>,
    capacity: usize,
    overflow: Overflow,
    site: Site,
}

// The input is pinned only on its task, and the items never are.
impl<S, T> Unpin for Prefetch<S, T> {}

impl<S, T> Prefetch<S, T> {
    #[track_caller]
    pub(crate) fn new(input: S, capacity: usize, overflow: Overflow) -> Self {
        Self {
            input: Some(Box::pin(input)),
            reader: None,
            capacity: match overflow {
                Overflow::DropNewest => capacity,
                Overflow::Wait | Overflow::DropOldest => nonzero("capacity", capacity),
            },
            overflow,
            site: Location::caller(),
        }
    }

    /// How many items have been dropped because the buffer was full.
    ///
    /// The total is also logged through `tracing`, at the debug level, when the reading ends.
    pub fn dropped(&self) -> u64 {
        self.reader.as_ref().map_or(0, ReadAhead::dropped)
    }
}

impl<S, T> Stream for Prefetch<S, T>
where
    S: Stream<Item = T> + Send + 'static,
    T: Send + 'static,
{
    type Item = T;

    #[inline]
    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<T>> {
        let this = self.get_mut();
        let reader = this.reader.get_or_insert_with(|| {
            let input = this.input.take().expect("polled after it failed to start");
            ReadAhead::start(input, this.capacity, this.overflow, this.site)
        });
        Poll::Ready(ready!(reader.poll_next(cx)).unwrap_or_else(|error| resume_failure(error)))
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        match &self.reader {
            Some(reader) => reader.size_hint(),
            None => self.overflow.size_hint(hint_plus(self.input.as_ref(), 0)),
        }
    }
}

impl<S, T> FusedStream for Prefetch<S, T>
where
    Self: Stream,
{
    fn is_terminated(&self) -> bool {
        self.reader.as_ref().is_some_and(ReadAhead::has_ended)
    }
}

impl<S, T> fmt::Debug for Prefetch<S, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Prefetch")
            .field("capacity", &self.capacity)
            .field("overflow", &self.overflow)
            .field("dropped", &self.dropped())
            .finish_non_exhaustive()
    }
}
