//! Flattening in order, with the inner streams read ahead together.

use std::collections::VecDeque;
use std::fmt;
use std::panic::Location;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use futures_core::{FusedStream, Stream};
use pin_project_lite::pin_project;

use super::buffer::{ReadAhead, resume_failure};
use super::overflow::Overflow;
use crate::error::nonzero;
use crate::sparse::shrink_if_sparse;
use crate::stream::ops::common::fused::Fused;
use crate::stream::ops::common::read_budget::ReadBudget;
use crate::watch::Site;

pin_project! {
    /// The stream of [`concat_map_eager`](crate::FlowExt::concat_map_eager).
    #[must_use = "streams do nothing unless polled, and dropping this one cancels its inner streams"]
    pub struct ConcatMapEager<S, F, R> {
        #[pin]
        input: Fused<S>,
        f: F,
        inners: VecDeque<ReadAhead<R>>,
        limit: usize,
        buffer: usize,
        read_budget: ReadBudget,
        site: Site,
    }
}

impl<S, F, R> ConcatMapEager<S, F, R> {
    #[track_caller]
    pub(crate) fn new(input: S, limit: usize, buffer: usize, f: F) -> Self {
        Self {
            input: Fused::new(input),
            f,
            inners: VecDeque::new(),
            limit: nonzero("limit", limit),
            buffer: nonzero("buffer", buffer),
            read_budget: ReadBudget::default(),
            site: Location::caller(),
        }
    }
}

impl<S, F, I, R> Stream for ConcatMapEager<S, F, R>
where
    S: Stream,
    F: FnMut(S::Item) -> I,
    I: Stream<Item = R> + Send + 'static,
    R: Send + 'static,
{
    type Item = R;

    #[inline]
    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<R>> {
        let mut this = self.project();
        // Reading an inner stream spends budget, so this loop yields.
        loop {
            ready!(this.read_budget.poll(cx, |cx| {
                if this.inners.len() < *this.limit
                    && let Some(item) = ready!(this.input.as_mut().poll_next(cx))
                {
                    let inner = Box::pin((this.f)(item));
                    let inner = ReadAhead::start(inner, *this.buffer, Overflow::Wait, this.site);
                    this.inners.push_back(inner);
                    return Poll::Ready(true);
                }
                Poll::Ready(false)
            }));
            let Some(head) = this.inners.front_mut() else {
                return if this.input.has_ended() {
                    Poll::Ready(None)
                } else {
                    Poll::Pending
                };
            };
            match ready!(head.poll_next(cx)) {
                Ok(None) => {
                    this.inners.pop_front();
                    shrink_if_sparse(this.inners);
                }
                Ok(item) => return Poll::Ready(item),
                Err(error) => {
                    this.inners.clear();
                    this.input.as_mut().close();
                    resume_failure(error);
                }
            }
        }
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        let unstarted = (0, self.input.has_ended().then_some(0));
        let hints = self.inners.iter().map(ReadAhead::size_hint);
        hints.fold(unstarted, |sum, hint| {
            let most = sum.1.zip(hint.1).and_then(|(a, b)| b.checked_add(a));
            (hint.0.saturating_add(sum.0), most)
        })
    }
}

impl<S, F, R> FusedStream for ConcatMapEager<S, F, R>
where
    Self: Stream,
{
    fn is_terminated(&self) -> bool {
        self.input.has_ended() && self.inners.is_empty()
    }
}

impl<S, F, R> fmt::Debug for ConcatMapEager<S, F, R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ConcatMapEager")
            .field("limit", &self.limit)
            .field("buffer", &self.buffer)
            .field("inners", &self.inners.len())
            .finish_non_exhaustive()
    }
}
