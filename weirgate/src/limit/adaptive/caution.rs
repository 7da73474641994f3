//! Slows the limit's growth after failures.
//!
//! A resource that fails its excess at once gives no warning in latency, so only a rise finds out
//! whether it can take more. Each rise that fails doubles the pause before the next.

use super::sampler::Window;

/// After failures, the limit grows by a call or by `WARY_GROWTH` for this many windows.
const WARY_WINDOWS: u32 = 6;
const WARY_GROWTH: f64 = 0.03;
/// In windows. It bounds how long a resource that has grown goes unnoticed.
const LONGEST_PAUSE: u32 = 16;

#[derive(Default)]
pub(super) struct Caution {
    /// The windows of the pause that are left, and then of wary growth.
    windows_left: u32,
    pause: u32,
}

impl Caution {
    pub(super) fn after_cut(&mut self) {
        self.pause = 0;
        self.windows_left = WARY_WINDOWS;
    }

    pub(super) fn after_failed_rise(&mut self) {
        self.pause = (self.pause * 2).clamp(1, LONGEST_PAUSE);
        self.windows_left = self.pause + WARY_WINDOWS;
    }

    pub(super) fn after_healthy_window(&mut self) {
        self.windows_left = self.windows_left.saturating_sub(1);
        if self.windows_left == 0 {
            self.pause = 0;
        }
    }

    pub(super) fn has_seen_rise_fail(&self) -> bool {
        self.pause > 0
    }

    /// The highest that `limit` may go next, if there is reason for caution.
    pub(super) fn ceiling(&self, limit: f64, window: &Window) -> Option<f64> {
        match self.windows_left {
            0 => None,
            1..WARY_WINDOWS => Some(limit + window.mean_weight().max(limit * WARY_GROWTH)),
            _ => Some(limit),
        }
    }
}
