//! The consumer's hold on the lanes of a concurrent map.
//!
//! 1. A lane runs one item at a time, so an item that blocks holds up no other.
//! 2. An item goes to a free lane, or else to a new one. Free lanes leave when the input has nothing
//!    for them.
//! 3. An item that has to wait for another goes to that one's lane, so it starts without the consumer.

use std::mem;
use std::panic::Location;
use std::sync::Arc;
use std::task::{Context as PollContext, Poll, Waker};

use slab::Slab;

use super::exchange::{Ended, Inbox, Item, Outbox, Rules};
use super::lane::Lane;
use crate::context::Context;
use crate::owner::{Node, NodeRef, Owner};
use crate::sparse::is_sparse;
use crate::sync::{Mutex, register, wake};
use crate::task::{Executor, Job, Setup, boxed_if_large, never_fails};
use crate::watch::{Details, Kind, Listed, Listing, Row, probe};

/// Dropping it cancels the lanes.
pub(super) struct Lanes<T, R> {
    /// The lanes are the children of its node.
    owner: Owner,
    _listing: Listing,
    pub(super) rules: Rules<R>,
    pub(super) is_stopped: bool,
    lanes: Slab<Handle<T>>,
    free: Vec<usize>,
    outbox: Arc<Mutex<Outbox<R>>>,
    /// Swapped with the outbox's.
    results: Vec<Ended<R>>,
}

/// The data of a map's node.
struct Map;

impl Listed for Node<Map> {
    fn list(&self, rows: &mut Vec<Row>) {
        let running = Some(self.list_children(rows));
        let details = Details {
            running,
            ..Details::default()
        };
        rows.push(self.row(Kind::Map).with(details));
    }
}

struct Handle<T> {
    node: NodeRef,
    inbox: Arc<Mutex<Inbox<T>>>,
    /// Its items whose results have not been received.
    unreceived: usize,
}

impl<T, R> Lanes<T, R> {
    #[track_caller]
    pub(super) fn new(queues: bool) -> Self {
        let node = Node::new(Location::caller(), None, Map);
        Self {
            _listing: Listing::new(Arc::downgrade(&node) as _),
            owner: Owner::at(node),
            rules: Rules {
                queues,
                is_error: None,
            },
            is_stopped: false,
            lanes: Slab::new(),
            free: Vec::new(),
            outbox: Arc::new(Mutex::new(Outbox::new())),
            results: Vec::new(),
        }
    }

    #[inline]
    pub(super) fn len(&self) -> usize {
        self.lanes.len()
    }

    /// Lanes that have an item whose result has not been received.
    #[inline]
    pub(super) fn busy(&self) -> usize {
        self.lanes.len() - self.free.len()
    }

    /// Gives `each` the results that have come in, and whether their lane is now free. If there are
    /// none, the next one wakes `consumer`.
    ///
    /// # Panics
    ///
    /// Resumes the panic of an item.
    pub(super) fn receive(
        &mut self,
        consumer: Option<&Waker>,
        mut each: impl FnMut(Ended<R>, bool),
    ) -> usize {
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
        let count = self.results.len();
        for ended in self.results.drain(..) {
            let handle = &mut self.lanes[ended.lane];
            handle.unreceived -= 1;
            if handle.unreceived == 0 {
                self.free.push(ended.lane);
            }
            each(ended, handle.unreceived == 0);
        }
        count
    }

    /// Gives `item` to `lane`, or else to any that is free or new. Returns which.
    #[inline]
    pub(super) fn start<F, Fut>(&mut self, item: Item<T>, lane: Option<usize>, f: &F) -> usize
    where
        F: FnOnce(T) -> Fut + Clone + Send + 'static,
        Fut: Future<Output = R> + Send + 'static,
        T: Send + 'static,
        R: Send + 'static,
    {
        let known = lane.or_else(|| self.free.pop());
        if let Some(lane) = known {
            let handle = &mut self.lanes[lane];
            handle.unreceived += 1;
            let mut inbox = handle.inbox.lock();
            // A closed one has gone with its runtime, and is replaced.
            if !inbox.is_closed {
                inbox.push(item);
                let waker = inbox.lane.take();
                drop(inbox);
                wake(waker);
                return lane;
            }
            drop(inbox);
            // The next `receive` resumes the panic. Nothing may overtake the items that are lost.
            if self.outbox.lock().is_broken {
                return lane;
            }
        }
        let f = f.clone();
        boxed_if_large!(
            Fut,
            f = move |item| Box::pin(f(item)),
            self.spawn(item, known, f)
        )
    }

    #[inline(never)]
    fn spawn<F, Fut>(&mut self, item: Item<T>, replaced: Option<usize>, f: F) -> usize
    where
        Lane<T, R, F, Fut>: Future<Output = ()> + Send + 'static,
        F: FnOnce(T) -> Fut,
    {
        let inbox = Arc::new(Mutex::new(Inbox::new(Some(item))));
        let number = replaced.unwrap_or_else(|| self.lanes.vacant_key());
        let lane = Lane::new(
            number,
            inbox.clone(),
            self.outbox.clone(),
            Rules { ..self.rules },
            f,
        );
        let (node, mut setup) = (self.owner.node(), Setup::new(Context::NONE));
        setup.site = node.site;
        let (job, task) = Job::new(lane, setup.under(node), never_fails);
        task.detach();
        let node = job.node().clone();
        match self.lanes.get_mut(number) {
            Some(handle) => (handle.node, handle.inbox) = (node, inbox),
            None => {
                _ = self.lanes.insert(Handle {
                    node,
                    inbox,
                    unreceived: 1,
                })
            }
        }
        if job.join() {
            Executor::spawn_here(job);
        }
        number
    }

    /// Gives back the memory of a backlog.
    pub(super) fn shrink(&mut self) {
        for (_, handle) in &self.lanes {
            handle.inbox.lock().rest.shrink_to_fit();
        }
        self.outbox.lock().results.shrink_to_fit();
        self.results.shrink_to_fit();
        self.lanes.shrink_to_fit();
        self.free.shrink_to_fit();
    }

    pub(super) fn stop(&mut self) {
        self.is_stopped = true;
        self.owner.node().stop_children();
    }

    /// Has the free lanes leave.
    #[inline]
    pub(super) fn dismiss_free(&mut self) {
        for lane in self.free.drain(..) {
            let inbox = self.lanes.remove(lane).inbox;
            let mut inbox = inbox.lock();
            inbox.is_closed = true;
            let waker = inbox.lane.take();
            drop(inbox);
            wake(waker);
        }
        if self.lanes.is_empty() && is_sparse::<Handle<T>>(0, self.lanes.capacity()) {
            self.shrink();
        }
    }

    /// Ready when the lanes have left, with their clones of `f` and the tasks that items cancelled.
    pub(super) fn poll_gone(&self, waker: &Waker) -> Poll<()> {
        self.owner.poll_empty(waker)
    }

    /// Call when the consumer waits for a result.
    pub(super) fn note_wait(&self, cx: &PollContext<'_>) {
        probe::note(cx, || {
            let busy = self.lanes.iter().filter(|(_, lane)| lane.unreceived > 0);
            busy.map(|(_, lane)| lane.node.need())
        });
    }

    pub(super) fn are_gone(&self) -> bool {
        self.owner.node().is_empty()
    }
}

impl<T, R> Drop for Lanes<T, R> {
    fn drop(&mut self) {
        self.stop();
    }
}
