//! Finds workers for a burst of work, as fast as they turn out to be needed.
//!
//! A Tokio task costs more than a brief job does. So the work of a burst waits in a line, from which
//! each worker that finishes takes the next, and a recruiter adds workers while that is too slow.
//!
//! 1. The line advances by at least one for each turn of the recruiter, and one more for each
//!    [`PACE`]. A busy runtime, whose turns are far apart, adds about one turn to a start.
//! 2. The recruiter waits at the back of the run queue, where other threads can steal it. Work that
//!    blocks holds up the line only as it would hold up tasks spawned on that thread.
//! 3. On the paused clock the first turn empties the line, so that tests do not depend on real time.

use std::mem;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use tokio::time::Instant;

/// So many workers are started at once, without a recruiter.
pub(crate) const BURST: usize = if cfg!(weirgate_loom) { 1 } else { 16 };

/// A few times what a spawn costs.
const PACE: Duration = Duration::from_micros(2);

/// How far the line has to advance in one turn.
#[derive(Clone, Copy)]
pub(crate) struct Quota(usize);

impl Quota {
    /// The workers to add, if `workers` have taken `taken` from the line since the last turn.
    ///
    /// Workers that come back for more on most turns are short of CPU time, and not of company.
    pub(crate) fn hires(self, taken: usize, workers: usize) -> usize {
        if taken > self.0.max(workers / 2) {
            0
        } else {
            self.0
        }
    }
}

/// Calls `hire` once a turn, until it returns false because the line is empty.
pub(crate) struct Recruiter<H: FnMut(Quota) -> bool> {
    hire: H,
    last_turn: Instant,
    is_on_duty: bool,
}

impl<H: FnMut(Quota) -> bool> Recruiter<H> {
    pub(crate) fn new(hire: H) -> Self {
        Self {
            hire,
            last_turn: Instant::now(),
            is_on_duty: true,
        }
    }
}

impl<H: FnMut(Quota) -> bool + Unpin> Future for Recruiter<H> {
    type Output = ();

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        let now = Instant::now();
        let waited = now - mem::replace(&mut self.last_turn, now);
        let quota = Quota(match waited {
            _ if cfg!(weirgate_loom) => 1,
            Duration::ZERO => usize::MAX,
            _ => 1 + waited.div_duration_f32(PACE) as usize,
        });
        self.is_on_duty = (self.hire)(quota);
        if !self.is_on_duty {
            return Poll::Ready(());
        }
        cx.waker().wake_by_ref();
        Poll::Pending
    }
}

impl<H: FnMut(Quota) -> bool> Drop for Recruiter<H> {
    fn drop(&mut self) {
        // A runtime that has shut down drops each new worker too, which ends its work as aborted.
        while self.is_on_duty {
            self.is_on_duty = (self.hire)(Quota(usize::MAX));
        }
    }
}
