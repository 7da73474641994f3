//! What makes a hang explain itself: a record of live work, and a thread that looks at long waits.
//!
//! Ages here are on the real clock, so they neither follow nor move Tokio's paused one.

mod activity;
mod entry;
mod fold;
pub(crate) mod probe;
mod record;
mod registry;
mod row;
mod stall;
mod stamp;
mod text;
mod watchdog;

pub(crate) use activity::{Activity, Origin};
pub use entry::{Entry, Kind, Load};
pub(crate) use fold::{fold, fold_at};
pub(crate) use record::Record;
pub(crate) use registry::{Listed, Listing, all_rows};
pub(crate) use row::{Details, Row, Site};
pub(crate) use stall::{DEFAULT_STALL_AFTER, Stall};
pub(crate) use stamp::Stamp;
pub(crate) use text::{Age, Inline, Title};
pub(crate) use watchdog::{Watched, watch};
