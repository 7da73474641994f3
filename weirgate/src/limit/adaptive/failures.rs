//! Tells failures that a lower limit would cure from those that it would not.

use super::sampler::Window;

/// How far the share of failures may rise above the usual one.
const TOLERANCE: f64 = 0.1;
/// A share that is never taken as usual.
const INTOLERABLE: f64 = 0.5;
/// A cut has helped if the share fell by this much. Under overload it falls about twice as far.
const RELIEF: f64 = 0.08;

#[derive(Default)]
pub(super) struct Failures {
    /// The share that fails at any limit.
    usual: f64,
    /// The share in the last window, if that was too high.
    before_cut: Option<f64>,
}

impl Failures {
    /// Whether `window` calls for a cut.
    pub(super) fn are_excessive(&mut self, window: &Window) -> bool {
        let share = window.failure_share();
        if (self.before_cut.take()).is_some_and(|before| (share - before).abs() < RELIEF) {
            self.accept(window);
        }
        let is_excessive = share > INTOLERABLE.min(self.usual + TOLERANCE);
        self.before_cut = is_excessive.then_some(share);
        is_excessive
    }

    /// Takes the failures in `window` as none of the limit's doing.
    pub(super) fn accept(&mut self, window: &Window) {
        if window.failure_share() <= INTOLERABLE {
            self.usual = window.failure_share();
        }
    }
}
