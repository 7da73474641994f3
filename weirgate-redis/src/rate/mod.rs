//! Rates that hold over the whole fleet.
//!
//! 1. A caller takes its slots first, and a start from a leased batch at the moment that it starts.
//! 2. A batch is timed from when it was asked for, so it ends here before it does on the server.
//! 3. A caller has its slots for one exchange at most. If the fleet has no start for it, it goes back
//!    to the local limiter's queue, which is paused until there may be one.
//! 4. The local limiter has the same rates, so one member alone keeps them exactly.

mod account;
mod history;
mod ledger;
mod rules;
mod script;
mod task;
mod turn;

use std::sync::Mutex;

use tokio::sync::Notify;

use self::ledger::Ledger;
pub(crate) use self::rules::Rules;
pub(crate) use self::task::spawn;
pub(crate) use self::turn::Turn;

/// What a member's callers share with the task that leases their starts.
pub(crate) struct Rates {
    ledger: Mutex<Ledger>,
    /// Has the task look at the ledger again.
    wake: Notify,
}
