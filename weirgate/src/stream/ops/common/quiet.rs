//! An input that is left alone until it wakes its task.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};

use futures_core::Stream;
use pin_project_lite::pin_project;
use tokio::task::coop;

use crate::sync::{AtomicBool, Ordering};

/// How often an input is polled in vain before it gets a bell, which makes its wake-ups dearer.
const MOST_MISSES: u8 = 2;

pin_project! {
    /// For an input that is checked before each item of another. Polling an idle channel costs far
    /// more than reading a flag.
    #[derive(Debug)]
    pub(crate) struct Quiet<S> {
        #[pin]
        input: S,
        misses: u8,
        bell: Option<Arc<Bell>>,
        // The input has nothing, and will ring the bell.
        is_asleep: bool,
    }
}

#[derive(Debug)]
struct Bell {
    has_rung: AtomicBool,
    task: Waker,
}

impl Bell {
    #[inline]
    fn wakes(&self, cx: &Context<'_>) -> bool {
        self.task.will_wake(cx.waker())
    }
}

impl Wake for Bell {
    fn wake(self: Arc<Self>) {
        self.has_rung.swap(true, Ordering::Release);
        self.task.wake_by_ref();
    }
}

impl<S> Quiet<S> {
    pub(crate) fn new(input: S) -> Self {
        Self {
            input,
            misses: 0,
            bell: None,
            is_asleep: false,
        }
    }
}

impl<S: Stream> Quiet<S> {
    // Out of line, so that the check before it fits into the operator's loop.
    #[inline(never)]
    fn poll_input(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<S::Item>> {
        let this = self.project();
        *this.is_asleep = false;
        if *this.misses == MOST_MISSES && this.bell.take_if(|bell| !bell.wakes(cx)).is_some() {
            *this.misses = 0;
        }
        let polled = if *this.misses < MOST_MISSES {
            *this.misses += 1;
            this.input.poll_next(cx)
        } else {
            let bell = this.bell.get_or_insert_with(|| {
                let (has_rung, task) = (AtomicBool::new(false), cx.waker().clone());
                Arc::new(Bell { has_rung, task })
            });
            // Before the poll, so that a ring during it is kept.
            bell.has_rung.swap(false, Ordering::Acquire);
            let waker = Waker::from(bell.clone());
            let polled = this.input.poll_next(&mut Context::from_waker(&waker));
            *this.is_asleep = polled.is_pending() && coop::has_budget_remaining();
            polled
        };
        if polled.is_ready() {
            *this.misses = 0;
        }
        polled
    }
}

impl<S: Stream> Stream for Quiet<S> {
    type Item = S::Item;

    #[inline]
    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<S::Item>> {
        if self.is_asleep
            && let Some(bell) = &self.bell
            && bell.wakes(cx)
            && !bell.has_rung.load(Ordering::Acquire)
        {
            return Poll::Pending;
        }
        self.poll_input(cx)
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        self.input.size_hint()
    }
}
