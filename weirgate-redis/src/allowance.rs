//! How many of the fleet's slots one member uses, and when it gives them up.
//!
//! While others wait, idle slots go back at once, and those above this member's share after a turn.
//! Otherwise slots pass between local callers with no round trip.

use tokio::time::{Duration, Instant};
use weirgate::Stats;

use crate::script::{Needs, Reply};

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

    /// Whether the fleet is known to have no more slots for this member.
    pub(crate) fn is_exhausted(&self) -> bool {
        self.is_waiting() && self.recall_ends.is_none()
    }

    /// Gives up the slots that should go by now.
    pub(crate) fn trim(&mut self, stats: &Stats) {
        let (now, demand) = (Instant::now(), stats.active + stats.queued);
        self.recall_ends.take_if(|ends| *ends <= now);
        if let Some(share) = self.share() {
            self.slots = self.slots.min(demand);
            if now >= self.turn_ends {
                self.slots = self.slots.min(share);
            }
        } else if now >= self.linger_ends {
            let ended = stats.totals.completed + stats.totals.failed;
            if ended == self.ended {
                self.slots = self.slots.min(demand);
            }
            (self.linger_ends, self.ended) = (now + LINGER, ended);
        }
    }

    /// When `trim` next has something to do unasked.
    pub(crate) fn next_trim(&self) -> Option<Instant> {
        let spare_slots_go = match self.share() {
            Some(share) => (self.slots > share).then_some(self.turn_ends),
            None => (self.slots > 0).then_some(self.linger_ends),
        };
        [spare_slots_go, self.recall_ends]
            .into_iter()
            .flatten()
            .min()
    }

    pub(crate) fn needs(&self, stats: &Stats) -> Needs {
        let keep = self.slots.max(stats.active);
        let demand = self.limit.min(stats.active + stats.queued);
        let want = demand.saturating_sub(keep);
        Needs { keep, want }
    }

    /// Takes in the answer to a statement that kept `kept` slots.
    pub(crate) fn accept(&mut self, reply: Reply, kept: usize, round_trip: Duration) {
        let now = Instant::now();
        if reply.held > kept {
            (self.turn_ends, self.linger_ends) = (now + TURN, now + LINGER);
        }
        // Slots that are kept only until their work ends stay closed to new work while others wait.
        let closing = match reply.share {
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
