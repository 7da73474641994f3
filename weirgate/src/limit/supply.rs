//! A limiter whose slots are leased from a larger limit, as those of a fleet's member are.

use tokio::time::Instant;

use super::{Limiter, Stats};
use crate::error::Rejected;

/// What a limiter may use of a larger limit. See [`Limiter::set_supply`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Supply {
    /// Part of the limit, or all of it.
    Slots {
        /// The slots that this limiter may use.
        slots: usize,
        /// The whole limit. Work that is heavier than `slots` runs alone only once it has all of this.
        of: usize,
        /// How much work may wait. The newest waiters that no longer fit are refused.
        queue: usize,
    },
    /// The limit is out of reach, so new and queued work gets [`Rejected::Unavailable`].
    Unavailable,
}

/// What a limiter's work could use, at one instant. See [`Limiter::demand`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Demand {
    /// The counts at that instant.
    pub stats: Stats,
    /// The sum of the waiters' weights. 0 while they are all [throttled](Stats::throttled).
    pub slots: usize,
    /// The weight of the waiter that starts next. 0 if none waits for slots.
    pub next_weight: usize,
    /// When a rate or a pause may let more waiters start.
    pub grows_at: Option<Instant>,
}

impl Limiter {
    /// Sets what this limiter may use of a larger limit, and gives the demand that is then left.
    ///
    /// Since the supply may rise at any time, no wait is refused as a deadlock from then on.
    ///
    /// ```
    /// use weirgate::{Limiter, Rejected, Supply};
    ///
    /// let limiter = Limiter::new(1, 0);
    /// limiter.set_supply(Supply::Slots { slots: 2, of: 8, queue: 0 });
    /// assert_eq!(limiter.request().weight(4).try_acquire().err(), Some(Rejected::Full));
    /// limiter.set_supply(Supply::Unavailable);
    /// assert_eq!(limiter.try_acquire().err(), Some(Rejected::Unavailable));
    /// ```
    pub fn set_supply(&self, supply: Supply) -> Demand {
        let (slots, whole, queue) = match supply {
            Supply::Slots { slots, of, queue } => (slots, of, queue),
            Supply::Unavailable => (0, 0, 0),
        };
        let demand = self.shared.edit(|state, effects| {
            let admission = &mut state.admission;
            (admission.limit, admission.capacity) = (slots, queue);
            // 0 if it has all, so that this stays true of a limit that is set later.
            admission.whole_limit = if whole > slots { whole } else { 0 };
            admission.is_unavailable = supply == Supply::Unavailable;
            admission.is_set_from_outside = true;
            self.shared.serve(state, effects);
            let reason = match supply {
                Supply::Unavailable => Rejected::Unavailable,
                Supply::Slots { .. } if state.admission.is_throttled() => Rejected::Throttled,
                Supply::Slots { .. } => Rejected::Full,
            };
            state.trim_queue(queue, reason, effects);
            self.shared.serve(state, effects);
            state.admission.demand()
        });
        self.with_shed(demand)
    }

    /// The slots that waiting work could use, for whoever [supplies](Self::set_supply) them.
    pub fn demand(&self) -> Demand {
        self.with_shed(self.shared.edit(|state, effects| {
            self.shared.serve(state, effects);
            state.admission.demand()
        }))
    }

    fn with_shed(&self, mut demand: Demand) -> Demand {
        demand.stats.totals.full += self.shared.shed_count();
        demand
    }
}
