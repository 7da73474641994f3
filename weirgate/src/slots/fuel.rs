//! How long one turn of a set may last.
//!
//! A task that yields has Tokio wake an idle thread, which can take as long as hundreds of brief
//! polls. So a turn goes in legs, and has more than two only while they take little time. On the
//! paused clock it has two, so that the order of tasks in a test does not depend on real time.

use std::time::Duration;

use tokio::time::Instant;

const POLLS_IN_A_LEG: u32 = 128;
const MOST_LEGS: u32 = 128;

/// About what Tokio's own budget allows a task that does I/O. A model must not depend on the clock.
const LONG_TURN: Duration = Duration::from_micros(if cfg!(weirgate_loom) { 0 } else { 100 });

#[derive(Default)]
pub(super) struct Fuel {
    polls_left: u32,
    legs: u32,
    /// When the first leg ended. A turn of one leg does not read the clock.
    since: Option<Instant>,
}

impl Fuel {
    #[inline]
    pub(super) fn fill(&mut self) {
        (self.polls_left, self.legs) = (POLLS_IN_A_LEG, 0);
    }

    #[inline]
    pub(super) fn drain(&mut self) {
        self.polls_left = 0;
    }

    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.polls_left == 0
    }

    #[inline]
    pub(super) fn spend(&mut self) {
        match self.polls_left {
            0 => {}
            1 => self.end_leg(),
            _ => self.polls_left -= 1,
        }
    }

    #[cold]
    fn end_leg(&mut self) {
        self.legs += 1;
        let goes_on = match self.since {
            Some(since) if self.legs > 1 => {
                let elapsed = since.elapsed();
                self.legs < MOST_LEGS && !elapsed.is_zero() && elapsed < LONG_TURN
            }
            _ => {
                self.since = Some(Instant::now());
                true
            }
        };
        self.polls_left = if goes_on { POLLS_IN_A_LEG } else { 0 };
    }
}
