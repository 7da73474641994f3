//! A job's time on a worker: run, wait for what it cancelled, free the slot, publish.

use std::mem;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context as PollContext, Poll, ready};

use pin_project_lite::pin_project;

use super::job::discard;
use super::{Ending, Job, JobRef, launch};
use crate::context::{Context, Hold, Owner};
use crate::error::{Panic, TaskError};

enum Phase<T> {
    Launched,
    Polling,
    Settling(Result<T, TaskError>, Ending),
    Over,
}

pin_project! {
    #[project = Parts]
    pub(super) struct Running<F: Future> {
        job: Arc<Job<F>>,
        #[pin]
        future: Option<F>,
        context: Context,
        phase: Phase<F::Output>,
        owner: Owner,
        canceller: Option<Hold>,
    }

    impl<F: Future> PinnedDrop for Running<F> {
        fn drop(this: Pin<&mut Self>) {
            if !matches!(this.phase, Phase::Over) {
                this.project().abandon();
            }
        }
    }
}

impl<F: Future> Running<F> {
    pub(super) fn new(job: Arc<Job<F>>) -> Self {
        Self {
            job,
            future: None,
            context: Context::NONE,
            phase: Phase::Launched,
            owner: Owner::default(),
            canceller: None,
        }
    }
}

impl<F: Future> Future for Running<F> {
    type Output = Option<JobRef>;

    fn poll(self: Pin<&mut Self>, cx: &mut PollContext<'_>) -> Poll<Self::Output> {
        let mut this = self.project();
        if let Phase::Launched = this.phase {
            this.begin(Some(cx));
        }
        if let Phase::Polling = this.phase {
            let outcome = ready!(this.poll_work(cx));
            this.end(outcome);
        }
        if !this.owner.is_untouched() {
            ready!(this.poll_settled(cx));
        }
        Poll::Ready(this.finish())
    }
}

impl<F: Future> Parts<'_, F> {
    fn begin(&mut self, worker: Option<&PollContext<'_>>) {
        let (future, context) = self.job.take_work(worker.map(|cx| cx.waker().clone()));
        self.future.set(Some(future));
        *self.context = context;
        *self.phase = Phase::Polling;
    }

    #[inline]
    fn poll_work(&mut self, cx: &mut PollContext<'_>) -> Poll<Result<F::Output, TaskError>> {
        if self.job.header.is_stopped() {
            return Poll::Ready(Err(TaskError::Aborted));
        }
        let future = self.future.as_mut().as_pin_mut().expect("begun");
        match Panic::catch(|| self.owner.enter(|| self.context.enter(|| future.poll(cx)))) {
            Ok(polled) => polled.map(Ok),
            Err(panic) => Poll::Ready(Err(TaskError::Panicked(panic))),
        }
    }

    /// Drops the work, and the outcome too if nobody is left to read it.
    fn end(&mut self, mut outcome: Result<F::Output, TaskError>) {
        let mut context = mem::replace(self.context, Context::NONE);
        let mut guarded =
            |f: &mut dyn FnMut()| Panic::catch(|| self.owner.enter(|| context.enter(f)));

        let mut unread = None;
        if let Err(panic) = guarded(&mut || self.future.set(None)) {
            unread = Some(mem::replace(&mut outcome, Err(TaskError::Panicked(panic))));
        }
        let ending = match outcome {
            Ok(_) => Ending::Completed,
            Err(TaskError::Panicked(_)) => Ending::Panicked,
            Err(_) => Ending::Aborted,
        };
        let unwatched = (self.job.header.is_unwatched())
            .then(|| mem::replace(&mut outcome, Err(TaskError::Aborted)));
        for mut outcome in [unread, unwatched] {
            if outcome.is_some()
                && let Err(panic) = guarded(&mut || outcome.take().map_or((), discard))
            {
                panic.log();
            }
        }
        *self.phase = Phase::Settling(outcome, ending);
    }

    #[cold]
    fn poll_settled(&mut self, cx: &mut PollContext<'_>) -> Poll<()> {
        self.adopt_canceller();
        self.owner.poll_settled(cx)
    }

    /// Keeps the canceller waiting, unless this job is waiting for that very canceller.
    fn adopt_canceller(&mut self) {
        if let Some(hold) = self.job.take_canceller()
            && self.owner.bequeath(&hold)
        {
            *self.canceller = Some(hold);
        }
    }

    fn finish(&mut self) -> Option<JobRef> {
        let Phase::Settling(outcome, ending) = mem::replace(self.phase, Phase::Over) else {
            unreachable!("a worker polls a job only until it ends");
        };
        let header = &self.job.header;
        let next = header.keeper.finished(header, ending);
        self.job.publish(outcome, self.owner);
        *self.canceller = None;
        next
    }

    /// Ends the job without a worker, because its runtime has shut down.
    #[cold]
    fn abandon(&mut self) {
        if let Phase::Launched = self.phase {
            self.begin(None);
        }
        if let Phase::Polling = self.phase {
            self.end(Err(TaskError::Aborted));
        }
        if let Some(next) = self.finish() {
            launch(next);
        }
    }
}
