//! Checking a deadline between ready items, as no timer fires while a poll goes on.

use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use futures_core::Stream;
use tokio::time::Instant;

use super::fused::Fused;

/// Reading the clock costs many times more than taking a ready item, so items are taken in runs,
/// with a reading before each.
///
/// 1. A run is one item, unless the last two readings came close together.
/// 2. Runs grow only when a whole one fitted between two such readings.
/// 3. The length of a run does not affect when the task yields: the input counts single items.
#[derive(Debug)]
pub(crate) struct DeadlineCheck {
    last_reading: Option<Instant>,
    run: usize,
    /// A whole run has been taken since the last reading.
    is_run_over: bool,
}

impl DeadlineCheck {
    /// Far below the millisecond to which Tokio rounds its timers.
    const CLOSE: Duration = Duration::from_micros(10);
    const MAX_RUN: usize = 32;

    pub(crate) fn new() -> Self {
        Self {
            last_reading: None,
            run: 1,
            is_run_over: false,
        }
    }

    /// Call before each run.
    #[inline]
    pub(crate) fn has_passed(&mut self, deadline: Option<Instant>) -> bool {
        match deadline {
            Some(deadline) => deadline <= self.read_clock(),
            None => {
                self.run = Self::MAX_RUN;
                false
            }
        }
    }

    fn read_clock(&mut self) -> Instant {
        let now = Instant::now();
        let last = self.last_reading.replace(now);
        if last.is_none_or(|last| now - last >= Self::CLOSE) {
            self.run = 1;
        } else if self.is_run_over {
            self.run = (self.run * 4).min(Self::MAX_RUN);
        }
        self.is_run_over = false;
        now
    }

    /// As [`Fused::poll_run`]. The caller has `taken` its first items itself.
    #[inline]
    pub(crate) fn poll_run<S: Stream>(
        &mut self,
        input: Pin<&mut Fused<S>>,
        taken: usize,
        cx: &mut Context<'_>,
        keep: impl FnMut(S::Item) -> bool,
    ) -> Poll<bool> {
        self.is_run_over = ready!(input.poll_run(self.run - taken, cx, keep));
        Poll::Ready(self.is_run_over)
    }

    /// Keeps the newest ready item in `held` until `deadline`. False if the input ends first.
    #[inline]
    pub(crate) fn poll_newest<S: Stream>(
        &mut self,
        mut input: Pin<&mut Fused<S>>,
        deadline: Option<Instant>,
        held: &mut Option<S::Item>,
        cx: &mut Context<'_>,
    ) -> Poll<bool> {
        while !self.has_passed(deadline) {
            let hold = |item| {
                *held = Some(item);
                true
            };
            if !ready!(self.poll_run(input.as_mut(), 0, cx, hold)) {
                return Poll::Ready(false);
            }
        }
        Poll::Ready(true)
    }
}
