//! How many of the fleet's slots one member uses, and when it gives them up.
//!
//! While others wait, idle slots go back at once, and those above this member's share after a turn,
//! as do those that are too few for its next call.
//! Otherwise slots pass between local callers with no round trip.

use tokio::time::{Duration, Instant};
use weirgate::Demand;

use crate::script::{HeavyCall, MOST_SLOTS, Needs, Reply};

/// How long slots above the share may pass between local callers while other members wait.
const TURN: Duration = Duration::from_millis(20);
/// How long idle slots are kept while no member waits.
const LINGER: Duration = Duration::from_millis(100);
/// How long other members are given to hand back idle slots, before the fleet counts as full.
const RECALL: Duration = Duration::from_millis(50);

pub(crate) struct Allowance {
    /// The limit of the whole fleet.
    pub(crate) limit: usize,
    /// The slots that may take new work.
    pub(crate) slots: usize,
    /// The server's last word. `None` while it cannot be reached.
    pub(crate) reply: Option<Reply>,
    turn_ends: Instant,
    /// Set while slots that other members hold idle may be on their way here.
    recall_ends: Option<Instant>,
    linger_ends: Instant,
    /// The work that had ended when idle slots were last looked for.
    ended: u64,
    /// Whether some slots are idle only because they are too few for the next call.
    has_too_few: bool,
    /// Whether callers wait below the limit, and more slots would not help them.
    pub(crate) is_held_up_here: bool,
}

impl Allowance {
    pub(crate) fn new(limit: usize) -> Self {
        let now = Instant::now();
        Self {
            limit,
            slots: 0,
            reply: None,
            turn_ends: now,
            recall_ends: None,
            linger_ends: now,
            ended: 0,
            has_too_few: false,
            is_held_up_here: false,
        }
    }

    /// If others wait, the slots that this member may keep.
    pub(crate) fn share(&self) -> Option<usize> {
        self.reply?.share
    }

    pub(crate) fn hear_share(&mut self, share: usize) {
        if let Some(reply) = &mut self.reply {
            reply.share = Some(share);
        }
    }

    pub(crate) fn is_waiting(&self) -> bool {
        self.reply.is_some_and(|reply| reply.is_waiting)
    }

    /// Whether it is known that no more slots will come for now.
    pub(crate) fn is_exhausted(&self) -> bool {
        self.is_held_up_here || (self.is_waiting() && self.recall_ends.is_none())
    }

    /// Gives up the slots that should go by now.
    pub(crate) fn trim(&mut self, demand: &Demand) {
        let (now, stats) = (Instant::now(), &demand.stats);
        let is_next_in_reach = self.least_for_next(demand).is_some();
        let useful = stats.active.saturating_add(demand.slots);
        self.is_held_up_here = stats.queued > 0 && stats.active < self.limit && !is_next_in_reach;
        self.recall_ends.take_if(|ends| *ends <= now);
        if let Some(share) = self.share() {
            self.slots = self.slots.min(useful);
            if now >= self.turn_ends {
                self.slots = self.slots.min(share);
                if demand.next_weight > 1 {
                    self.slots = self.slots.min(stats.active);
                }
            }
        } else if now >= self.linger_ends {
            let ended = stats.totals.completed + stats.totals.failed;
            if ended == self.ended {
                self.slots = self.slots.min(useful);
            }
            (self.linger_ends, self.ended) = (now + LINGER, ended);
        }
        self.has_too_few = demand.next_weight > 1 && self.slots > stats.active;
    }

    /// The slots at which the next call starts. `None` if there is none, or work here has to end first.
    fn least_for_next(&self, demand: &Demand) -> Option<usize> {
        let weight = demand.next_weight.min(self.limit);
        let least = demand.stats.active.saturating_add(weight);
        (weight > 0 && least <= self.limit).then_some(least)
    }

    /// When `trim` next has something to do unasked.
    pub(crate) fn next_trim(&self) -> Option<Instant> {
        let spare_slots_go = match self.share() {
            Some(share) => (self.slots > share || self.has_too_few).then_some(self.turn_ends),
            None => (self.slots > 0).then_some(self.linger_ends),
        };
        [spare_slots_go, self.recall_ends]
            .into_iter()
            .flatten()
            .min()
    }

    pub(crate) fn needs(&self, demand: &Demand) -> Needs {
        let active = demand.stats.active;
        let keep = self.slots.max(active).min(MOST_SLOTS);
        let Some(least) = self.least_for_next(demand) else {
            return Needs {
                keep,
                ..Needs::default()
            };
        };
        let useful = self.limit.min(active.saturating_add(demand.slots));
        let (want, weight) = (useful.saturating_sub(keep), least - active);
        let heavy = match weight > 1 && want > 0 {
            true => HeavyCall { least, weight },
            false => HeavyCall::default(),
        };
        Needs { keep, want, heavy }
    }

    /// Takes in the answer to a statement of `needs`.
    pub(crate) fn accept(&mut self, reply: Reply, needs: Needs, round_trip: Duration) {
        let kept = needs.keep;
        let now = Instant::now();
        if reply.held > kept {
            (self.turn_ends, self.linger_ends) = (now + TURN, now + LINGER);
        }
        // Slots that are kept only until their work ends stay closed to new work while others wait.
        let closing = match reply.share {
            // A heavy call's slots were counted on top of those.
            Some(_) if needs.heavy.least > 0 && reply.held >= needs.heavy.least => 0,
            Some(share) => kept.saturating_sub(self.slots.max(share)),
            None => 0,
        };
        self.slots = reply.usable.saturating_sub(closing);
        self.limit = reply.limit;
        // Members keep idle slots only while nobody waits, so only the first to wait can expect some.
        let was_calm = !self.is_waiting() && self.share().is_none();
        if was_calm && reply.is_waiting && reply.share.is_none() {
            self.recall_ends = Some(now + RECALL + 2 * round_trip);
        }
        self.reply = Some(reply);
    }

    pub(crate) fn lose_touch(&mut self) {
        (self.reply, self.slots) = (None, 0);
    }
}
