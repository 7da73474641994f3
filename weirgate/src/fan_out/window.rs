//! The rules that every concurrent map shares: when an item may start, and in what order results
//! are handed on.

use std::collections::VecDeque;

use super::{Weighed, Weights};
use crate::error::nonzero;

/// The default window, in multiples of the limit.
const WINDOWS_PER_LIMIT: usize = 16;

#[derive(Debug, Clone, Copy)]
pub(crate) struct Shape {
    pub(crate) limit: usize,
    pub(crate) window: Option<usize>,
    pub(crate) is_ordered: bool,
}

impl Shape {
    #[track_caller]
    #[inline]
    pub(crate) fn new(limit: usize) -> Self {
        Self {
            limit: nonzero("limit", limit),
            window: None,
            is_ordered: true,
        }
    }

    #[track_caller]
    pub(crate) fn set_window(&mut self, window: usize) {
        self.window = Some(nonzero("window", window));
    }
}

/// The items that have been taken from the input and not yet handed on.
pub(crate) struct Window<R> {
    pub(crate) shape: Shape,
    /// Items are numbered in input order, and the numbers wrap.
    next_in: usize,
    next_out: usize,
    /// From `next_out` on, with gaps for items that have not ended.
    results: VecDeque<Option<R>>,
    /// The results before the first gap.
    takeable: usize,
    weights: Option<Box<Weights>>,
}

impl<R> Window<R> {
    #[inline]
    pub(crate) fn new(shape: Shape) -> Self {
        Self {
            shape,
            next_in: 0,
            next_out: 0,
            results: VecDeque::new(),
            takeable: 0,
            weights: None,
        }
    }

    /// Puts the rest of `input` under a window by weight as well.
    #[track_caller]
    pub(crate) fn weigh<S, W, T>(
        &mut self,
        input: Option<S>,
        max: usize,
        weight: W,
    ) -> Option<Weighed<S, W, T>> {
        let is_first = self.weights.is_none();
        let weights = self.weights.get_or_insert_default();
        if is_first && !self.shape.is_ordered {
            // Results that wait already have no weight, so any earlier number does for them.
            weights
                .ended
                .resize(self.results.len(), self.next_in.wrapping_sub(1));
        }
        weights.add(input, self.next_in, max, weight)
    }

    /// For a window whose input was weighed before it was made.
    pub(super) fn with_weights(mut self, weights: Option<Box<Weights>>) -> Self {
        self.weights = weights;
        self
    }

    pub(crate) fn shrink(&mut self) {
        self.results.shrink_to_fit();
        if let Some(weights) = &mut self.weights {
            weights.shrink();
        }
    }

    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.next_in.wrapping_sub(self.next_out)
    }

    /// Results that the consumer could take now.
    #[inline]
    pub(crate) fn takeable(&self) -> usize {
        self.takeable
    }

    /// Whether the window and the consumer allow one more item.
    #[inline]
    pub(crate) fn has_room(&self) -> bool {
        let Shape { limit, window, .. } = self.shape;
        let window = window.unwrap_or(limit.saturating_mul(WINDOWS_PER_LIMIT));
        self.len() < window && self.takeable < limit
    }

    /// Makes all results takeable, those that waited behind a gap included.
    pub(crate) fn give_up_order(&mut self) {
        if let Some(weights) = self.weights.as_mut().filter(|_| self.shape.is_ordered) {
            let ended = self.results.iter().enumerate().filter(|it| it.1.is_some());
            weights.ended = ended.map(|it| self.next_out.wrapping_add(it.0)).collect();
        }
        self.shape.is_ordered = false;
        self.results.retain(Option::is_some);
        self.takeable = self.results.len();
    }

    /// Numbers a new item.
    #[inline]
    pub(crate) fn admit(&mut self) -> usize {
        let number = self.next_in;
        self.next_in = number.wrapping_add(1);
        number
    }

    /// Counts the item's result as handed on if its turn is now, so that it need not be stored.
    #[inline]
    pub(crate) fn pass_through(&mut self, number: usize) -> bool {
        let is_next =
            self.results.is_empty() && (number == self.next_out || !self.shape.is_ordered);
        self.next_out = self.next_out.wrapping_add(usize::from(is_next));
        if is_next && let Some(weights) = &self.weights {
            weights.hand_on(number);
        }
        is_next
    }

    #[inline]
    pub(crate) fn store(&mut self, number: usize, result: R) {
        let index = if self.shape.is_ordered {
            number.wrapping_sub(self.next_out)
        } else {
            if let Some(weights) = &mut self.weights {
                weights.ended.push_back(number);
            }
            self.results.len()
        };
        match self.results.get_mut(index) {
            Some(gap) => *gap = Some(result),
            None => {
                self.results.resize_with(index, || None);
                self.results.push_back(Some(result));
            }
        }
        while self.results.get(self.takeable).is_some_and(Option::is_some) {
            self.takeable += 1;
        }
    }

    #[inline]
    pub(crate) fn take(&mut self) -> Option<R> {
        self.takeable = self.takeable.checked_sub(1)?;
        if let Some(weights) = &mut self.weights {
            let number = weights.ended.pop_front().unwrap_or(self.next_out);
            weights.hand_on(number);
        }
        self.next_out = self.next_out.wrapping_add(1);
        self.results.pop_front()?
    }
}
