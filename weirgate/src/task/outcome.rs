//! What a job shares with its [`Task`](super::Task): the outcome, and who will read it.
//!
//! 1. The outcome is stored when the future has been dropped. If nobody will read it, it is dropped
//!    too, by the job or by whoever gives up the task.
//! 2. It can be read only after the job has freed its slot and left the tree.
//! 3. A failure that nobody reads is logged, with the site that started the job.

use std::fmt::Display;
use std::mem;
use std::sync::Arc;

use super::queued::Route;
use crate::context::Cancellation;
use crate::error::TaskError;
use crate::owner::{Node, NodeRef};
use crate::sync::Mutex;
use crate::watch::{Kind, Listed, Row};

pub(super) type Outcome<T> = Result<T, TaskError>;

/// Finds the error in a job's value, if that counts as a failure.
pub(crate) type Failure<T> = fn(&T) -> Option<&dyn Display>;

pub(crate) fn never_fails<T>(_: &T) -> Option<&dyn Display> {
    None
}

pub(crate) fn error_of<T, E: Display>(result: &Result<T, E>) -> Option<&dyn Display> {
    result.as_ref().err().map(|error| error as &dyn Display)
}

/// The data of a task's node.
pub(super) struct Shared<T> {
    pub(super) outcome: Mutex<Stage<T>>,
    pub(super) failure: Failure<T>,
    pub(super) route: Option<Route>,
    /// The job's own link to its caller's deadline and signal, which detaching cuts.
    pub(super) link: Option<Cancellation>,
}

pub(super) enum Stage<T> {
    Empty,
    Stored(Outcome<T>),
    /// The outcome has been taken, or nobody will read it.
    Closed,
}

/// A task's node, and the same as its parents see it.
pub(super) struct TaskNode<T> {
    pub(super) node: Arc<Node<Shared<T>>>,
    /// A pointer, because a `Task` has no bounds on `T` to make the cast with.
    pub(super) erase: fn(Arc<Node<Shared<T>>>) -> NodeRef,
}

impl<T: Send> Listed for Node<Shared<T>> {
    fn list(&self, rows: &mut Vec<Row>) {
        rows.push(self.row(Kind::Task));
    }
}

impl<T> Node<Shared<T>> {
    /// Hands the outcome back if nobody will read it.
    #[inline(always)]
    pub(super) fn store(&self, outcome: Outcome<T>) -> Option<Outcome<T>> {
        let mut slot = self.data.outcome.lock();
        if let Stage::Closed = *slot {
            return Some(outcome);
        }
        *slot = Stage::Stored(outcome);
        None
    }

    /// Takes the outcome if it is there. If not, nobody will read it.
    #[inline(always)]
    pub(super) fn take(&self) -> Option<Outcome<T>> {
        match mem::replace(&mut *self.data.outcome.lock(), Stage::Closed) {
            Stage::Stored(outcome) => Some(outcome),
            Stage::Empty | Stage::Closed => None,
        }
    }

    /// Drops an outcome that nobody will read, but not in silence.
    pub(super) fn discard(&self, outcome: Outcome<T>) {
        let site = self.site;
        match outcome {
            Ok(value) => {
                if let Some(error) = (self.data.failure)(&value) {
                    tracing::error!(%error, %site, "work failed with no caller left");
                }
            }
            Err(TaskError::Panicked(panic)) => panic.log_at(site),
            Err(TaskError::Rejected(reason)) => {
                tracing::debug!(%reason, %site, "work was refused with no caller left");
            }
            Err(TaskError::Aborted) => {}
        }
    }
}
