//! A window by weight: an input that holds its next item back until there is room for it.

use std::collections::VecDeque;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker, ready};

use foldhash::HashMap;
use futures_core::Stream;
use pin_project_lite::pin_project;

use crate::error::nonzero;
use crate::sync::{Mutex, register, wake};

/// The items that have left the input and have not been handed on.
#[derive(Default)]
struct Outstanding {
    by_number: HashMap<usize, usize>,
    total: usize,
    /// Set while an item is held back.
    input: Option<Waker>,
}

/// The consumer's end of each `window_by` that was set.
#[derive(Default)]
pub(crate) struct Weights {
    windows: Vec<Arc<Mutex<Outstanding>>>,
    /// The numbers of the results that wait to be handed on out of order.
    pub(super) ended: VecDeque<usize>,
}

impl Weights {
    /// Puts `input` under a window. Its next item has the number `next`.
    #[track_caller]
    pub(crate) fn add<S, W, T>(
        &mut self,
        input: Option<S>,
        next: usize,
        max: usize,
        weight: W,
    ) -> Option<Weighed<S, W, T>> {
        let (max, outstanding) = (nonzero("max", max), Arc::<Mutex<_>>::default());
        self.windows.push(outstanding.clone());
        input.map(|input| Weighed {
            input,
            weight,
            max,
            next,
            held: None,
            outstanding,
        })
    }

    #[inline(never)]
    pub(crate) fn hand_on(&self, number: usize) {
        for window in &self.windows {
            let mut outstanding = window.lock();
            outstanding.total -= outstanding.by_number.remove(&number).unwrap_or(0);
            let input = outstanding.input.take();
            drop(outstanding);
            wake(input);
        }
    }

    pub(super) fn shrink(&mut self) {
        self.ended.shrink_to_fit();
        for window in &self.windows {
            window.lock().by_number.shrink_to_fit();
        }
    }
}

pin_project! {
    /// The input of a fan-out or a map that has a [`window_by`](crate::FanOut::window_by).
    pub struct Weighed<S, W, T> {
        #[pin]
        input: S,
        weight: W,
        max: usize,
        next: usize,
        held: Option<(T, usize)>,
        outstanding: Arc<Mutex<Outstanding>>,
    }
}

impl<S: Stream<Item = T>, W: FnMut(&T) -> usize, T> Stream for Weighed<S, W, T> {
    type Item = T;

    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<T>> {
        let this = self.project();
        let (item, weight) = match this.held.take() {
            Some(held) => held,
            None => {
                let Some(item) = ready!(this.input.poll_next(cx)) else {
                    return Poll::Ready(None);
                };
                let weight = (this.weight)(&item);
                (item, weight)
            }
        };
        let mut outstanding = this.outstanding.lock();
        let total = outstanding.total.checked_add(weight);
        let Some(total) = total.filter(|it| it <= this.max || outstanding.by_number.is_empty())
        else {
            let _stale = register(&mut outstanding.input, cx.waker());
            drop(outstanding);
            *this.held = Some((item, weight));
            return Poll::Pending;
        };
        outstanding.total = total;
        outstanding.by_number.insert(*this.next, weight);
        *this.next = this.next.wrapping_add(1);
        Poll::Ready(Some(item))
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        let ((least, most), held) = (self.input.size_hint(), usize::from(self.held.is_some()));
        (
            least.saturating_add(held),
            most.and_then(|it| it.checked_add(held)),
        )
    }
}

opaque_debug!(Weighed<S, W, T>);
