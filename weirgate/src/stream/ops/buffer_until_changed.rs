//! Runs of items with equal keys.

use std::mem;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use futures_core::{FusedStream, Stream};
use pin_project_lite::pin_project;

use super::common::fused::Fused;
use crate::error::nonzero;

pin_project! {
    /// The stream of [`buffer_until_changed`](crate::FlowExt::buffer_until_changed).
    #[must_use = "streams do nothing unless polled"]
    pub struct BufferUntilChanged<S, F, K, T> {
        #[pin]
        input: Fused<S>,
        key_of: F,
        run: Run<K, T>,
    }
}

/// The run being gathered. It has a key exactly when it has items, and is shorter than `max_len`.
struct Run<K, T> {
    key: Option<K>,
    items: Vec<T>,
    max_len: usize,
}

impl<K: PartialEq, T> Run<K, T> {
    /// Adds an item, and returns the run that it fills or follows.
    #[inline]
    fn push(&mut self, key: K, item: T) -> Option<Vec<T>> {
        let before = self
            .key
            .take_if(|current| *current != key)
            .map(|_| self.take());
        self.key.get_or_insert(key);
        self.items.push(item);
        // With a run before it, `max_len` is at least 2, so this one is not full.
        before.or_else(|| (self.items.len() == self.max_len).then(|| self.take()))
    }

    #[inline]
    fn take(&mut self) -> Vec<T> {
        self.key = None;
        // Runs tend to be alike, so this saves the next one from growing.
        let next = Vec::with_capacity(self.items.len());
        mem::replace(&mut self.items, next)
    }
}

impl<S, F, K, T> BufferUntilChanged<S, F, K, T> {
    #[track_caller]
    pub(crate) fn new(input: S, max_len: usize, key_of: F) -> Self {
        Self {
            input: Fused::new(input),
            key_of,
            run: Run {
                key: None,
                items: Vec::new(),
                max_len: nonzero("max_len", max_len),
            },
        }
    }
}

impl<S, F, K, T> Stream for BufferUntilChanged<S, F, K, T>
where
    S: Stream<Item = T>,
    F: FnMut(&T) -> K,
    K: PartialEq,
{
    type Item = Vec<T>;

    #[inline]
    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let this = self.project();
        let push = |item| this.run.push((this.key_of)(&item), item);
        let run = ready!(this.input.poll_find_map(cx, push));
        Poll::Ready(run.or_else(|| this.run.key.take().map(|_| mem::take(&mut this.run.items))))
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        self.input
            .hint_batches(self.run.items.len(), self.run.max_len)
    }
}

impl<S, F, K, T> FusedStream for BufferUntilChanged<S, F, K, T>
where
    Self: Stream,
{
    fn is_terminated(&self) -> bool {
        self.input.has_ended() && self.run.items.is_empty()
    }
}

opaque_debug!(BufferUntilChanged<S, F, K, T>);
