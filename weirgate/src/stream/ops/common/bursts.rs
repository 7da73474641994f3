//! Decides where a burst of items ends, for `debounce` and the batches.

use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use futures_core::Stream;
use pin_project_lite::pin_project;
use tokio::time::Instant;

use super::deadline_check::DeadlineCheck;
use super::fused::Fused;
use crate::clock::{self, Timer};

pin_project! {
    #[derive(Debug)]
    pub(crate) struct Bursts<S> {
        #[pin]
        input: Fused<S>,
        // Boxed, so that the operator is `Unpin` if its input is.
        timer: Pin<Box<Timer>>,
        deadline_check: DeadlineCheck,
        quiet: Duration,
        max_wait: Duration,
        open: Option<Burst>,
    }
}

#[derive(Debug, Clone, Copy)]
struct Burst {
    /// When `max_wait` is up.
    cutoff: Option<Instant>,
    /// When the burst ends if no more items come.
    due: Option<Instant>,
    /// It holds only an item that was kept back from the last one.
    is_carried: bool,
}

impl Burst {
    fn starting_now(max_wait: Duration) -> Self {
        let cutoff = clock::after(max_wait);
        Self {
            cutoff,
            due: cutoff,
            is_carried: false,
        }
    }
}

impl<S> Bursts<S> {
    pub(crate) fn new(input: S, quiet: Duration) -> Self {
        Self {
            input: Fused::new(input),
            timer: Box::pin(Timer::default()),
            deadline_check: DeadlineCheck::new(),
            quiet,
            max_wait: Duration::MAX,
            open: None,
        }
    }

    pub(crate) fn set_max_wait(&mut self, max_wait: Duration) {
        self.max_wait = max_wait;
    }

    pub(crate) fn input(&self) -> &Fused<S> {
        &self.input
    }

    pub(crate) fn is_open(&self) -> bool {
        self.open.is_some()
    }

    /// Starts a burst with an item that the caller has kept back from the last one.
    pub(crate) fn start_burst(self: Pin<&mut Self>) {
        let this = self.project();
        *this.open = Some(Burst {
            is_carried: true,
            ..Burst::starting_now(*this.max_wait)
        });
    }

    #[inline]
    pub(crate) fn end_burst(self: Pin<&mut Self>) {
        let this = self.project();
        *this.open = None;
        if this.input.has_ended() {
            this.timer.as_mut().clear();
        }
    }

    pub(crate) fn is_terminated(&self) -> bool {
        self.input.has_ended() && self.open.is_none()
    }
}

impl<S: Stream> Bursts<S> {
    /// Hands items to `keep`, which says whether it has room for more, until the burst or the input
    /// ends. Only the end of the input is ready with no item kept.
    #[inline]
    pub(crate) fn poll_burst(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        keep: impl FnMut(S::Item) -> bool,
    ) -> Poll<()> {
        ready!(self.as_mut().poll_end(cx, keep));
        self.end_burst();
        Poll::Ready(())
    }

    #[inline]
    fn poll_end(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        mut keep: impl FnMut(S::Item) -> bool,
    ) -> Poll<()> {
        let mut this = self.project();
        let mut has_grown = this.open.is_none();
        let burst = match this.open {
            Some(burst) => burst,
            None => {
                let Poll::Ready(first) = this.input.as_mut().poll_next(cx) else {
                    this.timer.as_mut().clear();
                    return Poll::Pending;
                };
                if !first.is_some_and(&mut keep) || this.quiet.is_zero() {
                    return Poll::Ready(());
                }
                this.open.insert(Burst::starting_now(*this.max_wait))
            }
        };
        // No time passes between ready items, so only the last of them needs the time.
        let (mut deadline, mut cutoff) = (burst.due, burst.cutoff);
        // Its time may have passed in a busy consumer, and it should not go alone ahead of a backlog.
        if std::mem::take(&mut burst.is_carried) {
            cutoff = clock::after(*this.max_wait);
            deadline = cutoff;
        }
        loop {
            if this.deadline_check.has_passed(deadline) {
                return Poll::Ready(());
            }
            let fill = |item| {
                has_grown = true;
                keep(item)
            };
            match this
                .deadline_check
                .poll_run(this.input.as_mut(), 0, cx, fill)
            {
                Poll::Ready(true) => deadline = cutoff,
                Poll::Ready(false) => return Poll::Ready(()),
                Poll::Pending => break,
            }
        }
        if has_grown {
            burst.due = clock::earliest(clock::after(*this.quiet), burst.cutoff);
        }
        this.timer.as_mut().poll_until(burst.due, cx)
    }
}
