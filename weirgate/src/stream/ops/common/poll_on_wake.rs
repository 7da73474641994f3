//! An idle input that is not polled again until it wakes its task.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};

use futures_core::Stream;
use pin_project_lite::pin_project;
use tokio::task::coop;

use crate::sync::{AtomicBool, Ordering};

/// How often an input is `Pending` before it gets a `WakeFlag`, which makes its wake-ups slower.
const MAX_PENDING_POLLS: u8 = 4;

pin_project! {
    /// For an input that is checked before each item of another. Polling an idle channel costs far
    /// more than reading a flag.
    #[derive(Debug)]
    pub(crate) struct PollOnWake<S> {
        #[pin]
        input: S,
        pending_polls: u8,
        flag: Option<Arc<WakeFlag>>,
        // The input has nothing, and will set the flag when it does.
        is_idle: bool,
    }
}

/// A waker that records the wake, and passes it on to the task.
#[derive(Debug)]
struct WakeFlag {
    is_set: AtomicBool,
    task: Waker,
}

impl WakeFlag {
    #[inline]
    fn wakes(&self, cx: &Context<'_>) -> bool {
        self.task.will_wake(cx.waker())
    }
}

impl Wake for WakeFlag {
    fn wake(self: Arc<Self>) {
        self.is_set.swap(true, Ordering::Release);
        self.task.wake_by_ref();
    }
}

impl<S> PollOnWake<S> {
    pub(crate) fn new(input: S) -> Self {
        Self {
            input,
            pending_polls: 0,
            flag: None,
            is_idle: false,
        }
    }
}

impl<S: Stream> PollOnWake<S> {
    // Out of line, so that the check before it fits into the operator's loop.
    #[inline(never)]
    fn poll_input(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<S::Item>> {
        let this = self.project();
        *this.is_idle = false;
        if *this.pending_polls == MAX_PENDING_POLLS
            && this.flag.take_if(|flag| !flag.wakes(cx)).is_some()
        {
            *this.pending_polls = 0;
        }
        let polled = if *this.pending_polls < MAX_PENDING_POLLS {
            *this.pending_polls += 1;
            this.input.poll_next(cx)
        } else {
            let flag = this.flag.get_or_insert_with(|| {
                let (is_set, task) = (AtomicBool::new(false), cx.waker().clone());
                Arc::new(WakeFlag { is_set, task })
            });
            // Before the poll, so that a wake during it is kept.
            flag.is_set.swap(false, Ordering::Acquire);
            let waker = Waker::from(flag.clone());
            let polled = this.input.poll_next(&mut Context::from_waker(&waker));
            *this.is_idle = polled.is_pending() && coop::has_budget_remaining();
            polled
        };
        if polled.is_ready() {
            *this.pending_polls = 0;
        }
        polled
    }
}

impl<S: Stream> Stream for PollOnWake<S> {
    type Item = S::Item;

    #[inline]
    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<S::Item>> {
        if self.is_idle
            && let Some(flag) = &self.flag
            && flag.wakes(cx)
            && !flag.is_set.load(Ordering::Acquire)
        {
            return Poll::Pending;
        }
        self.poll_input(cx)
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        self.input.size_hint()
    }
}
