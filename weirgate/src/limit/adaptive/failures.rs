//! Tells failures that a lower limit would cure from those that it would not.

use super::sampler::Window;

/// How far the share of failures may rise above the usual one.
const TOLERANCE: f64 = 0.1;
/// A share that is never taken as usual.
const INTOLERABLE: f64 = 0.5;
/// Cuts are judged once they have brought the concurrency down to this share. A limit that holds
/// nothing back cures nothing.
const FELT: f64 = 0.88;
/// Cuts have helped if the share fell by this much. Under overload it falls about twice as far.
const RELIEF: f64 = 0.08;
/// The usual share is forgotten when the share falls to this part of it.
const GONE: f64 = 0.25;

pub(super) enum Verdict {
    Tolerable,
    Excessive,
    /// The cuts from this limit did not help, so these failures are the usual ones from now on.
    CutInVain(f64),
}

/// How things stood before the cuts that have yet to be judged.
struct BeforeCuts {
    limit: f64,
    window: Window,
}

#[derive(Default)]
pub(super) struct Failures {
    /// The share that fails at any limit.
    usual: f64,
    before_cuts: Option<BeforeCuts>,
}

impl Failures {
    /// `is_binding` says whether the limit held work back in `window`.
    pub(super) fn judge(
        &mut self,
        window: &Window,
        is_at_floor: bool,
        is_binding: bool,
    ) -> Verdict {
        let (share, concurrency) = (window.failure_share(), window.concurrency());
        if share <= INTOLERABLE.min(self.usual + TOLERANCE) {
            self.forget_cuts();
            if share < self.usual * GONE {
                self.usual = share;
            }
            return Verdict::Tolerable;
        }
        // Traffic that has grown since is no longer comparable.
        self.before_cuts
            .take_if(|before| before.window.concurrency() < concurrency * FELT);
        let felt = self.before_cuts.take_if(|before| {
            is_at_floor || (is_binding && concurrency < before.window.concurrency() * FELT)
        });
        match felt {
            Some(before) if share <= INTOLERABLE && fail_alike(&before.window, window) => {
                self.usual = share.midpoint(before.window.failure_share());
                Verdict::CutInVain(before.limit)
            }
            _ => Verdict::Excessive,
        }
    }

    /// Takes note that `limit` is cut for the failures in `window`. True if that follows other cuts.
    pub(super) fn note_cut(&mut self, window: &Window, limit: f64) -> bool {
        let follows_others = self.before_cuts.is_some();
        self.before_cuts.get_or_insert(BeforeCuts {
            limit,
            window: window.clone(),
        });
        follows_others
    }

    pub(super) fn forget_cuts(&mut self) {
        self.before_cuts = None;
    }

    /// Takes the failures in a tolerable `window` as none of the limit's doing.
    pub(super) fn accept(&mut self, window: &Window) {
        self.usual = window.failure_share();
    }
}

fn fail_alike(a: &Window, b: &Window) -> bool {
    (a.failure_share() - b.failure_share()).abs() < RELIEF.max(2.0 * a.chance(b))
}
