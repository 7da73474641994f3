//! The Tokio tasks that run jobs.
//!
//! 1. A worker runs one job at a time, so a job that blocks holds up no other.
//! 2. It goes on to the first job in its crew's line, or to the one that takes over its slot. If
//!    there is none it may linger until its thread has run out of other work, and exits unless it
//!    has been given one by then.
//! 3. It starts at most one job per poll, so a queue of ready jobs does not starve its neighbours.
//! 4. It yields between jobs unless the outcome was only stored for later. A task that it has woken
//!    waits in a slot that other threads cannot steal from, so it must not wait behind the next job.

use std::pin::{Pin, pin};
use std::task::{Context, Poll, ready};

use tokio::runtime::Handle;

use super::running::Shift;
use super::{Home, Job, JobRef, Next, Setup, Task, backlog};

/// Runs `future` on the current runtime, with no keeper.
#[track_caller]
pub(crate) fn spawn<F>(future: F, context: crate::context::Context) -> Task<F::Output>
where
    F: Future + Send + 'static,
    F::Output: Send + 'static,
{
    let (job, task) = Job::create(future, Setup::detachable(Home::current(), context), None);
    launch(job);
    task
}

/// Starts a worker for a job that has been given a slot.
pub(super) fn launch(job: JobRef) {
    backlog::run(move || {
        let worker = Worker {
            shift: None,
            next: Some(Next::Run(job.clone())),
        };
        job.header().home.spawn(worker);
    });
}

struct Worker {
    shift: Option<Pin<Box<dyn Shift>>>,
    /// `None` while the shift has a job.
    next: Option<Next>,
}

impl Future for Worker {
    type Output = ();

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        let mut has_started_one = false;
        loop {
            if self.next.is_none()
                && let Some(shift) = &mut self.shift
            {
                let next = ready!(shift.as_mut().poll(cx));
                let must_yield = has_started_one || !shift.job().ended_quietly();
                self.next = Some(next);
                let yields = match self.next {
                    Some(Next::Linger) => return pin!(tokio::task::yield_now()).poll(cx),
                    Some(Next::Run(_)) => must_yield,
                    Some(Next::YieldAndRun(_)) => true,
                    Some(Next::Exit) | None => false,
                };
                if yields {
                    cx.waker().wake_by_ref();
                    return Poll::Pending;
                }
            }
            if !self.start_next() {
                return Poll::Ready(());
            }
            has_started_one = true;
        }
    }
}

impl Worker {
    #[inline]
    fn start_next(&mut self) -> bool {
        let job = match (self.next.take(), &self.shift) {
            (Some(Next::Run(job) | Next::YieldAndRun(job)), _) => Some(job),
            (Some(Next::Linger), Some(last)) => {
                let last = last.job();
                last.keeper.as_ref().and_then(|keeper| keeper.collect(last))
            }
            _ => None,
        };
        job.map(|job| job.start(&mut self.shift)).is_some()
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        // Any job left means that the runtime has shut down. Dropping its shift ends it as aborted.
        self.start_next();
    }
}

/// Lets other threads steal the task that this one spawned last.
///
/// Tokio keeps that task in a slot of its own, where it would wait for as long as the spawner blocks.
pub(crate) fn expose_last_spawn(runtime: &Handle) {
    runtime.spawn(async {});
}
