//! Items that differ from the one before.

use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll};

use futures_core::{FusedStream, Stream};
use pin_project_lite::pin_project;

use super::common::fused::Fused;

pin_project! {
    /// The stream of [`distinct_until_changed`](crate::FlowExt::distinct_until_changed).
    #[derive(Debug)]
    #[must_use = "streams do nothing unless polled"]
    pub struct DistinctUntilChanged<S, T> {
        #[pin]
        input: Fused<S>,
        last: Option<T>,
    }
}

impl<S, T> DistinctUntilChanged<S, T> {
    pub(crate) fn new(input: S) -> Self {
        Self {
            input: Fused::new(input),
            last: None,
        }
    }
}

impl<S: Stream<Item = T>, T: PartialEq + Clone> Stream for DistinctUntilChanged<S, T> {
    type Item = T;

    #[inline]
    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let this = self.project();
        this.input.poll_find_map(cx, |item| {
            match this.last {
                Some(last) if *last == item => return None,
                // This can reuse what `last` has allocated.
                Some(last) => last.clone_from(&item),
                None => *this.last = Some(item.clone()),
            }
            Some(item)
        })
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        hint(&self.input, self.last.is_none())
    }
}

impl<S, T> FusedStream for DistinctUntilChanged<S, T>
where
    Self: Stream,
{
    fn is_terminated(&self) -> bool {
        self.input.has_ended()
    }
}

pin_project! {
    /// The stream of [`distinct_until_changed_by`](crate::FlowExt::distinct_until_changed_by).
    #[must_use = "streams do nothing unless polled"]
    pub struct DistinctUntilChangedBy<S, F, K> {
        #[pin]
        input: Fused<S>,
        key_of: F,
        last: Option<K>,
    }
}

impl<S, F, K> DistinctUntilChangedBy<S, F, K> {
    pub(crate) fn new(input: S, key_of: F) -> Self {
        Self {
            input: Fused::new(input),
            key_of,
            last: None,
        }
    }
}

impl<S, F, K> Stream for DistinctUntilChangedBy<S, F, K>
where
    S: Stream,
    F: FnMut(&S::Item) -> K,
    K: PartialEq,
{
    type Item = S::Item;

    #[inline]
    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let this = self.project();
        this.input.poll_find_map(cx, |item| {
            let key = Some((this.key_of)(&item));
            (*this.last != key).then(|| {
                *this.last = key;
                item
            })
        })
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        hint(&self.input, self.last.is_none())
    }
}

impl<S, F, K> FusedStream for DistinctUntilChangedBy<S, F, K>
where
    Self: Stream,
{
    fn is_terminated(&self) -> bool {
        self.input.has_ended()
    }
}

impl<S, F, K> fmt::Debug for DistinctUntilChangedBy<S, F, K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("DistinctUntilChangedBy")
            .finish_non_exhaustive()
    }
}

/// Only the first item is sure to pass.
fn hint(input: &Fused<impl Stream>, at_start: bool) -> (usize, Option<usize>) {
    let (least, most) = input.hint_plus(0);
    (least.min(usize::from(at_start)), most)
}
