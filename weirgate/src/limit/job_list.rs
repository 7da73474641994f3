//! The jobs that a limiter has admitted.
//!
//! A job is listed by its submitter, and is not looked up again when it ends. That keeps the threads
//! that run jobs off the list. Those that have ended are swept out once they outnumber the rest.

use std::mem;

use super::grants::SharedTerms;
use crate::owner::NodeRef;
use crate::queue::Chunks;

/// A list is not swept until this many of its jobs have ended, or all.
const SLACK: usize = 256;

pub(super) type Listed = (NodeRef, SharedTerms);

#[derive(Default)]
pub(super) struct JobList {
    /// The jobs that hold slots.
    pub(super) running: usize,
    nodes: Vec<Listed>,
}

impl JobList {
    #[inline]
    pub(super) fn push(&mut self, job: Listed) {
        self.nodes.push(job);
    }

    pub(super) fn len(&self) -> usize {
        self.nodes.len()
    }

    /// Up to [`Chunks::LEN`] jobs, from `start` on.
    pub(super) fn chunk(&self, start: usize) -> &[Listed] {
        self.nodes
            .get(start..self.len().min(start + Chunks::LEN))
            .unwrap_or_default()
    }

    pub(super) fn to_vec(&self) -> Vec<NodeRef> {
        self.nodes.iter().map(|job| job.0.clone()).collect()
    }

    /// Whether it is time to sweep, given how many waiters there are.
    #[inline]
    pub(super) fn is_stale(&self, queued: usize) -> bool {
        let most_alive = self.running + queued;
        !self.nodes.is_empty() && (most_alive == 0 || self.nodes.len() > 4 * most_alive + SLACK)
    }

    /// Takes out the jobs that have ended.
    pub(super) fn sweep(&mut self, queued: usize) -> Vec<Listed> {
        // Each job keeps its limiter alive, so an idle limiter must not keep even the last.
        let mut ended = mem::take(&mut self.nodes);
        if self.running + queued > 0 {
            self.nodes
                .extend(ended.extract_if(.., |job| !job.0.has_left()));
        }
        ended
    }
}
