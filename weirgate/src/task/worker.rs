//! The Tokio tasks that run jobs.
//!
//! 1. A worker runs one job at a time, so a job that blocks holds up no other.
//! 2. It goes on to the job that takes over its slot, which saves a spawn, and exits otherwise.
//! 3. It starts at most one job per poll, so a queue of ready jobs does not starve its neighbours.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::mem::ManuallyDrop;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use super::JobRef;
use super::job::Shift;
use crate::sync::per_thread;

/// Where a job runs.
#[derive(Debug, Clone)]
pub(crate) struct Home(#[cfg(not(weirgate_loom))] tokio::runtime::Handle);

#[cfg(not(weirgate_loom))]
impl Home {
    #[track_caller]
    #[inline]
    pub(crate) fn current() -> Self {
        Self(tokio::runtime::Handle::current())
    }

    #[inline]
    pub(crate) fn is(&self, other: &Self) -> bool {
        self.0.id() == other.0.id()
    }

    pub(crate) fn runtime(&self) -> Option<&tokio::runtime::Handle> {
        Some(&self.0)
    }

    fn spawn(&self, worker: Worker) {
        self.0.spawn(worker);
    }
}

#[cfg(weirgate_loom)]
impl Home {
    pub(crate) fn current() -> Self {
        Self()
    }

    pub(crate) fn is(&self, _: &Self) -> bool {
        true
    }

    pub(crate) fn runtime(&self) -> Option<&tokio::runtime::Handle> {
        None
    }

    fn spawn(&self, worker: Worker) {
        loom::thread::spawn(|| loom::future::block_on(worker));
    }
}

per_thread! {
    /// Jobs to launch next, while a launch is under way on this thread.
    static BACKLOG: ManuallyDrop<RefCell<Option<VecDeque<JobRef>>>> =
        ManuallyDrop::new(RefCell::new(None));
}

/// Starts a worker for a job that has been given a slot.
pub(crate) fn launch(job: JobRef) {
    // A runtime that has shut down drops the worker on the spot, which frees the slot and launches
    // the next job. The backlog turns that recursion into a loop.
    let mut next = BACKLOG.with(|backlog| match &mut *backlog.borrow_mut() {
        Some(jobs) => {
            jobs.push_back(job);
            None
        }
        idle @ None => {
            *idle = Some(VecDeque::new());
            Some(job)
        }
    });
    while let Some(job) = next {
        let worker = Worker {
            shift: job.clone().start(),
            started: false,
        };
        crate::error::Panic::contain(|| job.header().home.spawn(worker));
        next = BACKLOG.with(|backlog| {
            let mut backlog = backlog.borrow_mut();
            let next = backlog.as_mut().and_then(VecDeque::pop_front);
            if next.is_none() {
                *backlog = None;
            }
            next
        });
    }
}

struct Worker {
    shift: Shift,
    started: bool,
}

impl Future for Worker {
    type Output = ();

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        loop {
            let is_new = !std::mem::replace(&mut self.started, true);
            let Some(next) = ready!(self.shift.as_mut().poll(cx)) else {
                return Poll::Ready(());
            };
            self.shift = next.start();
            self.started = false;
            if is_new {
                cx.waker().wake_by_ref();
                return Poll::Pending;
            }
        }
    }
}
