//! A job's time on a worker: run, wait for what it cancelled, free the slot, publish.

use std::any::Any;
use std::cell::Cell;
use std::mem;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context as PollContext, Poll, Waker, ready};

use pin_project_lite::pin_project;

use super::outcome::discard;
use super::{Ending, Header, Job, Next};
use crate::context::{Context, Hold, Owner};
use crate::error::{Panic, TaskError};
use crate::sync::per_thread;

per_thread! {
    static RUNTIME_IS_GONE: Cell<bool> = Cell::new(false);
}

/// Whether the work that is being dropped is still wanted, and goes only because its runtime has.
#[inline]
pub(crate) fn is_runtime_gone() -> bool {
    RUNTIME_IS_GONE.with(Cell::get)
}

type Outcome<F> = Result<<F as Future>::Output, TaskError>;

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
        cancellers: Vec<Hold>,
        // The worker's, kept between jobs.
        waker: Option<Waker>,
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
            cancellers: Vec::new(),
            waker: None,
        }
    }
}

/// A worker's room for jobs of one type.
pub(crate) trait Shift: Send {
    fn poll(self: Pin<&mut Self>, cx: &mut PollContext<'_>) -> Poll<Next>;

    /// Takes the next job out of `job`, if that is an `Option<Arc<Job<_>>>` of the same type.
    fn reload(self: Pin<&mut Self>, job: &mut dyn Any);

    /// The job that is running, or that ran last.
    fn job(&self) -> &Header;
}

impl<F> Shift for Running<F>
where
    F: Future + Send + 'static,
    F::Output: Send + 'static,
{
    fn poll(self: Pin<&mut Self>, cx: &mut PollContext<'_>) -> Poll<Next> {
        let mut this = self.project();
        if let Phase::Launched = this.phase {
            let worker = this.waker.take().unwrap_or_else(|| cx.waker().clone());
            this.begin(Some(worker));
        }
        if let Phase::Polling = this.phase {
            let outcome = ready!(this.poll_work(cx));
            let (outcome, ending) = this.end(outcome);
            if this.owner.is_untouched() {
                let next = this.finish(outcome, ending, Some(cx.waker()));
                *this.owner = Owner::default();
                return Poll::Ready(next);
            }
            *this.phase = Phase::Settling(outcome, ending);
        }
        ready!(this.poll_settled(cx));
        Poll::Ready(this.finish_settled(Some(cx.waker())))
    }

    fn reload(self: Pin<&mut Self>, job: &mut dyn Any) {
        if let Some(job) = job.downcast_mut().and_then(Option::take) {
            let this = self.project();
            *this.job = job;
            *this.phase = Phase::Launched;
        }
    }

    fn job(&self) -> &Header {
        &self.job.header
    }
}

impl<F: Future> Parts<'_, F> {
    #[inline]
    fn begin(&mut self, worker: Option<Waker>) {
        let (future, context) = self.job.take_work(worker);
        self.future.set(Some(future));
        // Added here, so that the thread that submits allocates nothing for it.
        let keeper = self.job.header.keeper.as_ref();
        *self.context = match keeper.and_then(|keeper| keeper.signal()) {
            Some(signal) => context.with_signal(signal.clone()),
            None => context,
        };
        *self.phase = Phase::Polling;
    }

    #[inline]
    fn poll_work(&mut self, cx: &mut PollContext<'_>) -> Poll<Outcome<F>> {
        if self.job.header.is_stopped() {
            return Poll::Ready(Err(TaskError::Aborted));
        }
        match self.guarded(|future| future.as_pin_mut().expect("begun").poll(cx)) {
            Ok(polled) => polled.map(Ok),
            Err(panic) => Poll::Ready(Err(TaskError::Panicked(panic))),
        }
    }

    /// Runs user code as part of the job.
    #[inline(always)]
    fn guarded<R>(&mut self, f: impl FnOnce(Pin<&mut Option<F>>) -> R) -> Result<R, Panic> {
        let future = self.future.as_mut();
        Panic::catch(|| self.owner.enter(|| self.context.enter(|| f(future))))
    }

    /// Drops the work, and the outcome too if nobody is left to read it.
    #[inline(always)]
    fn end(&mut self, mut outcome: Outcome<F>) -> (Outcome<F>, Ending) {
        if let Err(panic) = self.guarded(|mut future| future.set(None)) {
            self.discard(mem::replace(&mut outcome, Err(TaskError::Panicked(panic))));
        }
        let ending = match outcome {
            Ok(_) => Ending::Completed,
            Err(TaskError::Panicked(_)) => Ending::Panicked,
            Err(_) => Ending::Aborted,
        };
        if self.job.header.is_unwatched() {
            self.discard(mem::replace(&mut outcome, Err(TaskError::Aborted)));
        }
        *self.context = Context::NONE;
        (outcome, ending)
    }

    #[cold]
    fn discard(&mut self, outcome: Outcome<F>) {
        if let Err(panic) = self.guarded(|_| discard(outcome)) {
            panic.log();
        }
    }

    #[cold]
    fn poll_settled(&mut self, cx: &mut PollContext<'_>) -> Poll<()> {
        // Cancellers go on waiting, but for one that this job is itself waiting for.
        for hold in self.job.take_cancellers() {
            if self.owner.bequeath(&hold) {
                self.cancellers.push(hold);
            }
        }
        self.owner.poll_settled(cx)
    }

    #[cold]
    fn finish_settled(&mut self, worker: Option<&Waker>) -> Next {
        let Phase::Settling(outcome, ending) = mem::replace(self.phase, Phase::Over) else {
            unreachable!("a worker polls a job only until it ends");
        };
        let next = self.finish(outcome, ending, worker);
        for canceller in self.cancellers.drain(..) {
            self.owner.bequeath(&canceller);
        }
        *self.owner = Owner::default();
        next
    }

    #[inline(always)]
    fn finish(&mut self, outcome: Outcome<F>, ending: Ending, worker: Option<&Waker>) -> Next {
        *self.phase = Phase::Over;
        let header = &self.job.header;
        let keeper = header.keeper.as_ref();
        let next = keeper.map_or(Next::Exit, |keeper| keeper.finished(header, ending, worker));
        *self.waker = self.job.publish(outcome, self.owner);
        next
    }

    /// Ends the job without a worker, because its runtime has shut down.
    #[cold]
    fn abandon(&mut self) {
        if let Phase::Launched = self.phase {
            self.begin(None);
        }
        if let Phase::Polling = self.phase {
            let was = RUNTIME_IS_GONE.with(|is| is.replace(!self.job.header.is_stopped()));
            let (outcome, ending) = self.end(Err(TaskError::Aborted));
            *self.phase = Phase::Settling(outcome, ending);
            RUNTIME_IS_GONE.with(|is| is.set(was));
        }
        self.finish_settled(None);
    }
}
