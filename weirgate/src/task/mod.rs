//! Work that runs on its own: the [`Task`] handle, and the reused workers behind it.

pub(crate) mod backlog;
mod blocking;
mod combine;
mod crew;
mod deferred;
mod drained;
mod handle;
mod header;
mod home;
mod job;
mod outcome;
mod recruiter;
mod running;
mod setup;
mod threads;
mod timeout;
mod worker;

use blocking::block_on;
pub(crate) use blocking::{Parker, forbid_in_async};
pub use combine::{Any, Race, any, race, zip};
pub(crate) use crew::{Crew, Origin, Start};
pub use deferred::Deferred;
pub use drained::Drained;
pub(crate) use drained::SETTLE;
pub use handle::Task;
pub(crate) use header::{Ending, Header, Keeper, Next};
pub(crate) use home::{Home, Threads};
pub(crate) use job::{Job, JobRef};
pub(crate) use recruiter::{BURST, Quota, Recruiter};
pub(crate) use running::is_runtime_gone;
pub(crate) use setup::Setup;
pub(crate) use threads::OwnedRuntime;
pub use timeout::{Timeout, timeout, timeout_at};
use worker::launch;
pub(crate) use worker::{expose_last_spawn, spawn};
