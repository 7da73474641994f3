//! What the consumer of a concurrent map shares with its lanes.
//!
//! Each lane has an [`Inbox`] for its next item, and all put their results in one [`Outbox`].

use std::task::Waker;

use crate::context::Context;
use crate::error::Panic;

/// An input for `f`. Its tag comes back with the result.
#[derive(Debug)]
pub struct Item<Tag, T> {
    pub(super) tag: Tag,
    pub(super) input: T,
    pub(super) context: Context,
}

pub(super) struct Inbox<Tag, T> {
    pub(super) item: Option<Item<Tag, T>>,
    /// Set from the lane's first poll on.
    pub(super) lane: Option<Waker>,
    /// The lane is to leave, or has been dropped.
    pub(super) is_closed: bool,
}

pub(super) struct Outbox<Tag, R> {
    /// In the order in which they ended, each with the number of the lane that is now free.
    pub(super) results: Vec<(usize, Tag, R)>,
    pub(super) consumer: Option<Waker>,
    pub(super) panic: Option<Panic>,
    /// An item will never give its result.
    pub(super) is_broken: bool,
}

impl<Tag, R> Outbox<Tag, R> {
    pub(super) fn new() -> Self {
        Self {
            results: Vec::new(),
            consumer: None,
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

impl<Tag, R> Drop for Outbox<Tag, R> {
    fn drop(&mut self) {
        // The stream was dropped before it saw this.
        if let Some(panic) = &self.panic {
            panic.log();
        }
    }
}
