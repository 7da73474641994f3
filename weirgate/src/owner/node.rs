//! One node of the tree: what it waits for, and who waits for it.
//!
//! 1. Only tasks are children. A task is the child of the group, scope or map that started it, and of
//!    any owner that has adopted it by cancelling it.
//! 2. A task leaves them all once its future has been dropped and it has no children itself. So
//!    a node with no children has nothing alive beneath it, at any depth.
//! 3. There is no cycle, so work that cancels itself or its ancestors still ends.
//! 4. No two nodes are ever locked at once.

use std::collections::HashSet;
use std::ptr;
use std::sync::Arc;
use std::task::{Poll, Waker};

use super::ending::{Ending, Endings};
use super::expiry::is_expiring;
use crate::queue::{Chunks, Queue, Ticket};
use crate::sync::{AtomicBool, AtomicU64, Mutex, Ordering, register, wake};
use crate::trampoline;
pub(crate) use crate::watch::Site;
use crate::watch::probe::Need;
use crate::watch::{Activity, Kind, Origin, Row};

pub(crate) type NodeRef = Arc<Node>;

const QUEUED: u64 = u64::MAX;

/// `data` is what the task or the scope keeps in the same allocation.
pub(crate) struct Node<D: ?Sized = dyn Send + Sync> {
    pub(crate) site: Site,
    pub(crate) origin: Origin,
    /// How long the task waited for its slot, or `QUEUED` while it does.
    waited: AtomicU64,
    parent: Option<NodeRef>,
    /// Its place among the parent's children.
    ticket: AtomicU64,
    is_stopped: AtomicBool,
    /// Whether it was stopped for a deadline.
    is_late: AtomicBool,
    // These two are written under the lock, and spare most tasks a look at it.
    has_had_children: AtomicBool,
    has_left: AtomicBool,
    links: Mutex<Links>,
    pub(crate) data: D,
}

#[derive(Default)]
struct Links {
    on_stop: Option<Waker>,
    /// Whether `on_stop` signals a pool job, instead of having a task polled.
    is_pool_job: bool,
    on_leave: Option<Waker>,
    /// Boxed, as most tasks never have any.
    relatives: Option<Box<Relatives>>,
    is_closed: bool,
}

#[derive(Default)]
struct Relatives {
    children: Queue<NodeRef>,
    endings: Endings,
    on_empty: Option<OnEmpty>,
    on_ending: Option<Arc<dyn Fn(Ending) + Send + Sync>>,
    /// Each with this node's place among its children.
    adopters: Vec<(NodeRef, Ticket)>,
}

enum OnEmpty {
    Wake(Waker),
    Run(Box<dyn FnOnce() + Send>),
}

/// A node's children at one instant.
#[derive(Default)]
pub(crate) struct Census {
    pub(crate) alive: usize,
    pub(crate) endings: Endings,
    pub(crate) is_closed: bool,
}

impl Links {
    /// The relatives, if a child is among them.
    #[inline]
    fn busy(&mut self) -> Option<&mut Relatives> {
        let relatives = self.relatives.as_deref_mut();
        relatives.filter(|relatives| !relatives.children.is_empty())
    }
}

impl<D> Node<D> {
    /// A task with a `parent` has to [`join`](Node::join) it before it starts.
    #[inline(always)]
    pub(crate) fn new(site: Site, parent: Option<NodeRef>, data: D) -> Arc<Self> {
        Arc::new(Self {
            site,
            origin: Origin::here(),
            waited: AtomicU64::new(0),
            parent,
            ticket: AtomicU64::new(u64::MAX),
            is_stopped: AtomicBool::new(false),
            is_late: AtomicBool::new(false),
            has_had_children: AtomicBool::new(false),
            has_left: AtomicBool::new(false),
            links: Mutex::default(),
            data,
        })
    }
}

impl Node {
    /// Becomes a child of its parent, if it has one. False if that is closed.
    #[inline]
    pub(crate) fn join(self: &Arc<Self>) -> bool {
        let Some(parent) = &self.parent else {
            return true;
        };
        let (child, mut links) = (self.clone(), parent.links.lock());
        if !links.is_closed {
            self.ticket
                .store(parent.push(&mut links, child), Ordering::Relaxed);
        }
        !links.is_closed
    }

    /// Takes a task that is being cancelled as a child, unless it has left or waits for this node.
    pub(super) fn adopt(self: &Arc<Self>, task: &NodeRef) {
        let ticket = self.push(&mut self.links.lock(), task.clone());
        let mut links = task.links.lock();
        let has_left = task.has_left();
        if !has_left {
            let relatives = links.relatives.get_or_insert_default();
            relatives.adopters.push((self.clone(), ticket));
        }
        drop(links);
        // Linking before looking lets the last of several racing owners see their cycle.
        if has_left || task.is_or_awaits(self) {
            self.remove(ticket, None);
        }
    }

    #[inline]
    fn push(&self, links: &mut Links, child: NodeRef) -> Ticket {
        self.has_had_children.store(true, Ordering::Relaxed);
        links.relatives.get_or_insert_default().children.push(child)
    }

    fn is_or_awaits(&self, other: &Self) -> bool {
        let (mut seen, mut unvisited) = (HashSet::new(), self.children());
        while let Some(node) = unvisited.pop() {
            if ptr::addr_eq(&*node, other) {
                return true;
            }
            if seen.insert(Arc::as_ptr(&node).addr()) {
                unvisited.extend(node.children());
            }
        }
        ptr::addr_eq(self, other)
    }
}

impl<D: ?Sized> Node<D> {
    pub(super) fn children(&self) -> Vec<NodeRef> {
        match self.links.lock().busy() {
            Some(relatives) => Vec::from_iter(relatives.children.iter().map(|(_, it)| it.clone())),
            None => Vec::new(),
        }
    }

    #[inline]
    fn remove(&self, ticket: Ticket, ending: Option<Ending>) {
        let mut links = self.links.lock();
        let Some(relatives) = links.busy() else {
            return;
        };
        let child = relatives.children.remove(ticket);
        let mut report = None;
        if let (Some(child), Some(ending)) = (&child, ending) {
            child.has_left.store(true, Ordering::Release);
            relatives.endings.add(ending, 1);
            report = relatives.on_ending.clone().map(|it| move || it(ending));
        }
        let is_empty = relatives.children.is_empty();
        let on_empty = relatives.on_empty.take_if(|_| is_empty);
        drop(links);
        if let Some(report) = report {
            report();
        }
        match on_empty {
            Some(OnEmpty::Wake(waker)) => wake(Some(waker)),
            Some(OnEmpty::Run(step)) => trampoline::run(step),
            None => {}
        }
    }

    /// Has `report` called, outside the lock, whenever a task that this node started has ended.
    pub(crate) fn on_ending(&self, report: Arc<dyn Fn(Ending) + Send + Sync>) {
        let mut links = self.links.lock();
        links.relatives.get_or_insert_default().on_ending = Some(report);
    }

    pub(crate) fn census(&self) -> Census {
        let links = self.links.lock();
        let relatives = links.relatives.as_deref();
        Census {
            alive: relatives.map_or(0, |relatives| relatives.children.len()),
            endings: relatives.map(|it| it.endings).unwrap_or_default(),
            is_closed: links.is_closed,
        }
    }

    /// Exact for the node's own work, and for whoever has seen that work end.
    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        !self.has_had_children.load(Ordering::Relaxed) || self.links.lock().busy().is_none()
    }

    /// Ready when there are no children. Only the newest waker is woken.
    #[inline]
    pub(crate) fn poll_empty(&self, waker: &Waker) -> Poll<()> {
        self.poll_empty_and(waker, |_| ())
    }

    /// As `poll_empty`, and closes the node in the same step.
    #[inline]
    pub(crate) fn poll_close(&self, waker: &Waker) -> Poll<()> {
        self.poll_empty_and(waker, |links| links.is_closed = true)
    }

    #[inline]
    fn poll_empty_and(&self, waker: &Waker, then: impl FnOnce(&mut Links)) -> Poll<()> {
        let mut links = self.links.lock();
        let Some(relatives) = links.busy() else {
            then(&mut links);
            return Poll::Ready(());
        };
        if !matches!(&relatives.on_empty, Some(OnEmpty::Wake(known)) if known.will_wake(waker)) {
            let _stale = relatives.on_empty.replace(OnEmpty::Wake(waker.clone()));
            drop(links);
        }
        Poll::Pending
    }

    /// Runs `step` once there are no children: now, or on the thread where the last one leaves.
    pub(crate) fn when_empty(&self, step: impl FnOnce() + Send + 'static) {
        let mut links = self.links.lock();
        let Some(relatives) = links.busy() else {
            drop(links);
            return step();
        };
        let _stale = relatives.on_empty.replace(OnEmpty::Run(Box::new(step)));
        drop(links);
    }

    /// Refuses new children.
    pub(crate) fn close(&self) {
        self.links.lock().is_closed = true;
    }

    /// Refuses new children, and stops those that are alive.
    pub(crate) fn stop_children(&self) {
        self.close();
        self.children().iter().for_each(|child| child.stop());
    }

    /// Asks a task to drop its future.
    pub(crate) fn stop(&self) {
        if is_expiring() {
            self.is_late.store(true, Ordering::Relaxed);
        }
        self.is_stopped.store(true, Ordering::Release);
        let waker = self.links.lock().on_stop.take();
        wake(waker);
    }

    #[inline]
    pub(crate) fn is_stopped(&self) -> bool {
        self.is_stopped.load(Ordering::Acquire)
    }

    #[inline]
    pub(crate) fn is_late(&self) -> bool {
        self.is_late.load(Ordering::Relaxed)
    }

    /// Has a stop wake `waker`. Look at `is_stopped` again afterwards.
    #[inline]
    pub(crate) fn wake_on_stop(&self, waker: Waker) {
        self.links.lock().on_stop = Some(waker);
    }

    /// Has a stop wake `signal`, which tells the closure of a pool job.
    pub(crate) fn signal_on_stop(&self, signal: Waker) {
        let mut links = self.links.lock();
        (links.on_stop, links.is_pool_job) = (Some(signal), true);
    }

    /// Call once the future has been dropped and there are no children.
    #[inline]
    pub(crate) fn leave(&self, ending: Ending) {
        if let Some(parent) = &self.parent {
            parent.remove(self.ticket.load(Ordering::Relaxed), Some(ending));
        }
        let mut links = self.links.lock();
        self.has_left.store(true, Ordering::Release);
        let (on_leave, relatives) = (links.on_leave.take(), links.relatives.take());
        drop(links);
        for (adopter, ticket) in relatives.iter().flat_map(|relatives| &relatives.adopters) {
            adopter.remove(*ticket, None);
        }
        wake(on_leave);
    }

    #[inline]
    pub(crate) fn has_left(&self) -> bool {
        self.has_left.load(Ordering::Acquire)
    }

    /// Ready once the task has left. Only the newest waker is woken.
    #[inline]
    pub(crate) fn poll_left(&self, waker: &Waker) -> Poll<()> {
        if !self.has_left() {
            let mut links = self.links.lock();
            if !self.has_left() {
                let _stale = register(&mut links.on_leave, waker);
                drop(links);
                return Poll::Pending;
            }
        }
        Poll::Ready(())
    }
}

/// What a dump and a search for a deadlock see of a node.
impl<D: ?Sized> Node<D> {
    #[inline]
    pub(crate) fn id(&self) -> Activity {
        Activity::at(self)
    }

    /// Says whether the task waits for a slot.
    #[inline]
    pub(crate) fn set_queued(&self, is_queued: bool) {
        let waited = if is_queued {
            QUEUED
        } else {
            self.origin.since.ticks_elapsed()
        };
        self.waited.store(waited, Ordering::Relaxed);
    }

    pub(crate) fn is_queued(&self) -> bool {
        self.waited.load(Ordering::Relaxed) == QUEUED
    }

    pub(crate) fn is_awaited(&self) -> bool {
        self.links.lock().on_leave.is_some()
    }

    pub(crate) fn row(&self, kind: Kind) -> Row {
        let waited = Some(self.waited.load(Ordering::Relaxed)).filter(|it| *it != QUEUED);
        Row {
            since: Some(self.origin.since.plus(waited.unwrap_or(0))),
            ..Row::new(kind, self.id(), self.site).begun(&self.origin)
        }
    }

    /// Adds a row for each task that this node has started, and gives their number.
    pub(crate) fn list_children(&self, rows: &mut Vec<Row>) -> usize {
        let (before, mut chunks, mut chunk) = (rows.len(), Chunks::default(), Vec::new());
        while !chunks.are_read() {
            match self.links.lock().busy() {
                Some(it) => chunks.read(&it.children, |_, child| chunk.push(child.clone())),
                None => break,
            }
            let is_own = |it: &NodeRef| it.parent.as_ref().is_some_and(|it| it.id() == self.id());
            let own = chunk.drain(..).filter(is_own);
            rows.extend(own.map(|child| child.row(Kind::Task).under(self.id())));
        }
        rows.len() - before
    }

    /// For whoever awaits this task, once it has started.
    pub(crate) fn need(&self) -> Need {
        let links = self.links.lock();
        match &links.on_stop {
            Some(_) if links.is_pool_job => Need::Work(self.id(), None),
            Some(waker) => Need::Work(self.id(), Some(waker.clone())),
            None => Need::Unknown,
        }
    }

    /// For an owner that waits for its children. Those that are queued wait for the others.
    pub(crate) fn needs_of_children(&self) -> impl Iterator<Item = Need> + use<D> {
        let started = self.children().into_iter().filter(|it| !it.is_queued());
        started.map(|child| child.need())
    }
}
