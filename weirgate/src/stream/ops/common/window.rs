//! The items that the window operators hold.

use std::mem;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use futures_core::Stream;

use super::fused::Fused;
use crate::error::nonzero;

/// With more room than this, a window is filled in a loop that does not check its length.
const SMALL_WINDOW: usize = 16;

/// Cuts items into windows of `size` that start `step` apart.
///
/// 1. Between calls, `items` is the start of the next window, and is shorter than `size`.
/// 2. While `gap` is above zero, `items` is empty.
#[derive(Debug)]
pub(crate) struct Window<T> {
    items: Vec<T>,
    size: usize,
    step: usize,
    /// How many items to drop before the next window starts.
    gap: usize,
}

impl<T> Window<T> {
    #[track_caller]
    pub fn new(size: usize, step: usize) -> Self {
        Self {
            items: Vec::new(),
            size: nonzero("size", size),
            step: nonzero("step", step),
            gap: 0,
        }
    }

    pub fn size(&self) -> usize {
        self.size
    }

    pub fn items(&self) -> &[T] {
        &self.items
    }

    pub fn clear(&mut self) {
        self.items = Vec::new();
    }

    /// How many windows of at least `len` items start within the next `items`, held ones included.
    pub fn count(&self, items: usize, len: usize) -> usize {
        let starts = items.saturating_sub(self.gap).saturating_sub(len - 1);
        starts.div_ceil(self.step)
    }
}

impl<T: Clone> Window<T> {
    /// Reads `input` until a window is full, or to its end.
    #[inline]
    pub fn poll_full(
        &mut self,
        mut input: Pin<&mut Fused<impl Stream<Item = T>>>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Vec<T>>> {
        if self.gap > 0 || self.room() > SMALL_WINDOW {
            ready!(self.poll_nearly_full(input.as_mut(), cx));
        }
        let (items, size) = (&mut self.items, self.size);
        let filled = ready!(input.poll_find_map(cx, |item| {
            items.push(item);
            (items.len() == size).then_some(())
        }));
        Poll::Ready(filled.map(|()| self.advance(size)))
    }

    /// Skips the gap, and takes all but the last item of the window.
    // Out of line, so that the code for small windows fits into the consumer's loop.
    #[inline(never)]
    fn poll_nearly_full(
        &mut self,
        mut input: Pin<&mut Fused<impl Stream<Item = T>>>,
        cx: &mut Context<'_>,
    ) -> Poll<()> {
        if self.gap > 0 {
            ready!(input.as_mut().poll_find_map(cx, |_| {
                self.gap -= 1;
                (self.gap == 0).then_some(())
            }));
        }
        let filled = input.poll_run(self.room() - 1, cx, |item| {
            self.items.push(item);
            true
        });
        filled.map(drop)
    }

    fn room(&self) -> usize {
        self.size - self.items.len()
    }

    /// Adds an item where windows have no gaps, and returns the window that it fills.
    #[inline]
    pub fn push(&mut self, item: T) -> Option<Vec<T>> {
        self.items.push(item);
        (self.items.len() == self.size).then(|| self.advance(self.size))
    }

    /// Returns the next of the short windows that are left when the input has ended.
    pub fn pop_partial(&mut self) -> Option<Vec<T>> {
        (!self.items.is_empty()).then(|| self.advance(0))
    }

    /// Gives the window away whole, so only what the next one shares with it is cloned.
    #[inline]
    fn advance(&mut self, capacity: usize) -> Vec<T> {
        let window = mem::replace(&mut self.items, Vec::with_capacity(capacity));
        if self.step < window.len() {
            self.items.extend_from_slice(&window[self.step..]);
        } else {
            self.gap = self.step - window.len();
        }
        window
    }
}
