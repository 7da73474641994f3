//! Work that runs on its own: the [`Task`] handle, and the reused workers behind it.

mod backlog;
mod blocking;
mod crew;
mod drained;
mod handle;
mod header;
mod home;
mod job;
mod running;
mod worker;

pub(crate) use blocking::{Parker, forbid_in_async};
pub(crate) use crew::{Crew, Start};
pub use drained::Drained;
pub(crate) use drained::SETTLE;
pub use handle::Task;
pub(crate) use header::{Ending, Header, Keeper, Next};
pub(crate) use home::Home;
pub(crate) use job::{Job, JobRef};
pub(crate) use worker::launch;
