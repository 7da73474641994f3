//! The owner that is being polled or dropped on this thread.
//!
//! 1. An owner inside a task, such as a timeout, gets its node when it first cancels something.
//! 2. An owner that is dropped cannot wait, so it passes its children to the owner around it.

use std::cell::Cell;
use std::mem::ManuallyDrop;
use std::panic::Location;
use std::task::{Poll, Waker};

use super::node::{Node, NodeRef, Site};
use crate::sync::{OnDrop, per_thread};

struct Current {
    /// `None` outside any owner.
    site: Cell<Option<Site>>,
    node: Cell<Option<NodeRef>>,
}

per_thread! {
    // Empty whenever a thread ends, so it needs no destructor.
    static CURRENT: ManuallyDrop<Current> = ManuallyDrop::new(Current {
        site: Cell::new(None),
        node: Cell::new(None),
    });
}

pub(crate) struct Owner {
    site: Site,
    node: Option<NodeRef>,
}

opaque_debug!(Owner);

impl Owner {
    #[track_caller]
    #[inline]
    pub(crate) fn new() -> Self {
        let site = Location::caller();
        Self { site, node: None }
    }

    #[inline]
    pub(crate) fn at(node: NodeRef) -> Self {
        let (site, node) = (node.site, Some(node));
        Self { site, node }
    }

    /// The node of an owner that was made [`at`](Self::at) one.
    #[inline]
    pub(crate) fn node(&self) -> &NodeRef {
        self.node.as_ref().expect("it was made at a node")
    }

    /// Runs a poll or a drop, and adopts the tasks that it cancels.
    #[inline(always)]
    pub(crate) fn enter<R>(&mut self, f: impl FnOnce() -> R) -> R {
        let mut site = Some(self.site);
        let mut swap = || {
            // Unlike `with`, this is always inlined. It cannot fail, as there is no destructor.
            _ = CURRENT.try_with(|current| {
                site = current.site.replace(site);
                current.node.swap(Cell::from_mut(&mut self.node));
            });
        };
        swap();
        let _restore = OnDrop(swap);
        f()
    }

    /// Ready when all the work beneath this owner has been dropped.
    #[inline]
    pub(crate) fn poll_empty(&self, waker: &Waker) -> Poll<()> {
        match &self.node {
            Some(node) => node.poll_empty(waker),
            None => Poll::Ready(()),
        }
    }
}

impl Drop for Owner {
    #[inline]
    fn drop(&mut self) {
        if let Some(node) = &self.node
            && !node.is_empty()
        {
            node.children().iter().for_each(wait_for);
        }
    }
}

/// The current owner's node, which is made now if it has none.
fn current_node() -> Option<NodeRef> {
    CURRENT.with(|current| {
        let site = current.site.get()?;
        let node = current
            .node
            .take()
            .unwrap_or_else(|| Node::new(site, None, ()));
        current.node.set(Some(node.clone()));
        Some(node)
    })
}

/// Makes the current owner, if there is one, wait for a task that is being stopped.
fn wait_for(task: &NodeRef) {
    if let Some(node) = current_node() {
        node.adopt(task);
    }
}

/// Stops a task, and makes the current owner wait for it.
pub(crate) fn cancel(task: &NodeRef) {
    wait_for(task);
    task.stop();
}

/// Whether the current owner is a task that has been asked to stop.
pub(crate) fn is_current_stopped() -> bool {
    current_node().is_some_and(|node| node.is_stopped())
}
