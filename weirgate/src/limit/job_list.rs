//! The jobs that a limiter has admitted.
//!
//! A job is listed by its submitter, and is not looked up again when it ends. That keeps the threads
//! that run jobs off the list. Those that have ended are swept out once they outnumber the rest.

use std::mem;

use crate::owner::NodeRef;
use crate::queue::Chunks;

/// A list is not swept until this many of its jobs have ended, or all.
const SLACK: usize = 256;

#[derive(Default)]
pub(super) struct JobList {
    /// The jobs that hold slots.
    pub(super) running: usize,
    nodes: Vec<NodeRef>,
}

impl JobList {
    #[inline]
    pub(super) fn push(&mut self, node: NodeRef) {
        self.nodes.push(node);
    }

    pub(super) fn len(&self) -> usize {
        self.nodes.len()
    }

    /// Up to [`Chunks::LEN`] jobs, from `start` on.
    pub(super) fn chunk(&self, start: usize) -> &[NodeRef] {
        self.nodes
            .get(start..self.len().min(start + Chunks::LEN))
            .unwrap_or_default()
    }

    pub(super) fn to_vec(&self) -> Vec<NodeRef> {
        self.nodes.clone()
    }

    /// Whether it is time to sweep, given how many waiters there are.
    #[inline]
    pub(super) fn is_stale(&self, queued: usize) -> bool {
        let most_alive = self.running + queued;
        !self.nodes.is_empty() && (most_alive == 0 || self.nodes.len() > 4 * most_alive + SLACK)
    }

    /// Takes out the jobs that have ended.
    pub(super) fn sweep(&mut self, queued: usize) -> Vec<NodeRef> {
        // Each job keeps its limiter alive, so an idle limiter must not keep even the last.
        let mut ended = mem::take(&mut self.nodes);
        if self.running + queued > 0 {
            self.nodes
                .extend(ended.extract_if(.., |node| !node.has_left()));
        }
        ended
    }
}
