//! The consumer's hold on the lanes of a concurrent map.
//!
//! 1. A lane runs one item at a time, so an item that blocks holds up no other.
//! 2. An item goes to a free lane, or else to a new one. Free lanes leave when the input has nothing
//!    for them.

use std::mem;
use std::panic::Location;
use std::sync::Arc;
use std::task::{Poll, Waker};

use slab::Slab;

use super::exchange::{Inbox, Item, Outbox};
use super::lane::Lane;
use crate::context::Context;
use crate::owner::{Node, Owner};
use crate::sync::{Mutex, register, wake};
use crate::task::{Executor, Job, Setup, boxed_if_large, never_fails};

/// Dropping it cancels the lanes.
pub(super) struct Lanes<Tag, T, R> {
    /// The lanes are the children of its node.
    owner: Owner,
    inboxes: Slab<Arc<Mutex<Inbox<Tag, T>>>>,
    free: Vec<usize>,
    outbox: Arc<Mutex<Outbox<Tag, R>>>,
    /// Swapped with the outbox's.
    results: Vec<(usize, Tag, R)>,
}

impl<Tag, T, R> Lanes<Tag, T, R> {
    #[track_caller]
    pub(super) fn new() -> Self {
        Self {
            owner: Owner::at(Node::new(Location::caller(), None, ())),
            inboxes: Slab::new(),
            free: Vec::new(),
            outbox: Arc::new(Mutex::new(Outbox::new())),
            results: Vec::new(),
        }
    }

    /// Items that have been started, and whose results have not been received.
    #[inline]
    pub(super) fn in_flight(&self) -> usize {
        self.inboxes.len() - self.free.len()
    }

    /// Takes the results that have come in. If there are none, the next one wakes `consumer`.
    ///
    /// # Panics
    ///
    /// Resumes the panic of an item.
    pub(super) fn receive(
        &mut self,
        consumer: Option<&Waker>,
    ) -> impl ExactSizeIterator<Item = (Tag, R)> {
        let mut outbox = self.outbox.lock();
        mem::swap(&mut outbox.results, &mut self.results);
        let failure = outbox.take_failure();
        let consumer = consumer.filter(|_| self.results.is_empty());
        let _stale = consumer.map(|consumer| register(&mut outbox.consumer, consumer));
        drop(outbox);
        if let Some(panic) = failure {
            self.owner.node().stop_children();
            panic.resume();
        }
        self.free.extend(self.results.iter().map(|(lane, ..)| lane));
        self.results.drain(..).map(|(_, tag, result)| (tag, result))
    }

    #[inline]
    pub(super) fn start<F, Fut>(&mut self, item: Item<Tag, T>, f: &F)
    where
        F: FnOnce(T) -> Fut + Clone + Send + 'static,
        Fut: Future<Output = R> + Send + 'static,
        Tag: Send + 'static,
        T: Send + 'static,
        R: Send + 'static,
    {
        while let Some(lane) = self.free.pop() {
            let mut inbox = self.inboxes[lane].lock();
            if !inbox.is_closed {
                inbox.item = Some(item);
                let waker = inbox.lane.take();
                drop(inbox);
                return wake(waker);
            }
            // It has gone with its runtime.
            drop(inbox);
            self.inboxes.remove(lane);
        }
        let f = f.clone();
        boxed_if_large!(Fut, f = move |item| Box::pin(f(item)), self.spawn(item, f));
    }

    #[inline(never)]
    fn spawn<F, Fut>(&mut self, item: Item<Tag, T>, f: F)
    where
        Lane<Tag, T, R, F, Fut>: Future<Output = ()> + Send + 'static,
        F: FnOnce(T) -> Fut,
    {
        let inbox = Arc::new(Mutex::new(Inbox {
            item: Some(item),
            lane: None,
            is_closed: false,
        }));
        let number = self.inboxes.insert(inbox.clone());
        let lane = Lane::new(number, inbox, self.outbox.clone(), f);
        let (node, mut setup) = (self.owner.node(), Setup::new(Context::NONE));
        setup.site = node.site;
        let (job, task) = Job::new(lane, setup.under(node), never_fails);
        task.detach();
        if job.join() {
            Executor::spawn_here(job);
        }
    }

    /// Has the free lanes leave.
    #[inline]
    pub(super) fn dismiss_free(&mut self) {
        for lane in self.free.drain(..) {
            let inbox = self.inboxes.remove(lane);
            let mut inbox = inbox.lock();
            inbox.is_closed = true;
            let waker = inbox.lane.take();
            drop(inbox);
            wake(waker);
        }
    }

    /// Ready when the lanes have left, with their clones of `f` and the tasks that items cancelled.
    pub(super) fn poll_gone(&self, waker: &Waker) -> Poll<()> {
        self.owner.poll_empty(waker)
    }

    pub(super) fn are_gone(&self) -> bool {
        self.owner.node().is_empty()
    }
}

impl<Tag, T, R> Drop for Lanes<Tag, T, R> {
    fn drop(&mut self) {
        self.owner.node().stop_children();
    }
}
