//! What the consumer of a concurrent map shares with its lanes.
//!
//! Each lane has an [`Inbox`] for its next items, and all put their results in one [`Outbox`].

use std::collections::VecDeque;
use std::task::Waker;

use crate::context::Context;
use crate::error::Panic;

/// An input for `f`, with its place in the input.
pub(super) struct Item<T> {
    pub(super) number: usize,
    pub(super) input: T,
    pub(super) context: Context,
}

pub(super) struct Ended<R> {
    pub(super) lane: usize,
    pub(super) number: usize,
    pub(super) result: R,
}

/// Whether one item comes after another in the input. Their numbers wrap.
pub(super) fn is_after(number: usize, other: usize) -> bool {
    number.wrapping_sub(other).cast_signed() > 0
}

pub(super) struct Inbox<T> {
    /// Apart from the rest, so that a lane with one item at a time allocates no queue.
    first: Option<Item<T>>,
    pub(super) rest: VecDeque<Item<T>>,
    /// Set from the lane's first poll on.
    pub(super) lane: Option<Waker>,
    /// The lane is to leave, or has been dropped.
    pub(super) is_closed: bool,
}

impl<T> Inbox<T> {
    pub(super) fn new(first: Option<Item<T>>) -> Self {
        Self {
            is_closed: first.is_none(),
            first,
            rest: VecDeque::new(),
            lane: None,
        }
    }

    #[inline]
    pub(super) fn push(&mut self, item: Item<T>) {
        match self.next() {
            None => self.first = Some(item),
            Some(_) => self.rest.push_back(item),
        }
    }

    #[inline]
    pub(super) fn next(&self) -> Option<&Item<T>> {
        self.first.as_ref().or(self.rest.front())
    }

    #[inline]
    pub(super) fn pop(&mut self) -> Option<Item<T>> {
        self.first.take().or_else(|| self.rest.pop_front())
    }
}

pub(super) struct Outbox<R> {
    /// In the order in which they ended.
    pub(super) results: Vec<Ended<R>>,
    pub(super) consumer: Option<Waker>,
    /// The earliest item that has given an error which ends the stream.
    pub(super) first_error: Option<usize>,
    pub(super) panic: Option<Panic>,
    /// An item will never give its result.
    pub(super) is_broken: bool,
}

impl<R> Outbox<R> {
    pub(super) fn new() -> Self {
        Self {
            results: Vec::new(),
            consumer: None,
            first_error: None,
            panic: None,
            is_broken: false,
        }
    }

    /// Takes the panic that the consumer has to resume.
    #[inline]
    pub(super) fn take_failure(&mut self) -> Option<Panic> {
        let cause = "a mapped item was dropped because its runtime shut down";
        let loss = || Panic::new(Box::new(cause));
        self.is_broken
            .then(|| self.panic.take().unwrap_or_else(loss))
    }
}

impl<R> Drop for Outbox<R> {
    fn drop(&mut self) {
        // The stream was dropped before it saw this.
        if let Some(panic) = &self.panic {
            panic.log();
        }
    }
}

/// What all lanes of one map are told.
pub(super) struct Rules<R> {
    /// Whether a busy lane may be given more items.
    pub(super) queues: bool,
    /// Whether a result ends the stream.
    pub(super) is_error: Option<fn(&R) -> bool>,
}

impl<R> Rules<R> {
    #[inline]
    pub(super) fn is_error(&self, result: &R) -> bool {
        self.is_error.is_some_and(|is_error| is_error(result))
    }
}
