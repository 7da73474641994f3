//! Work that runs on its own: the [`Task`] handle, and the reused workers behind it.

mod blocking;
mod drained;
mod handle;
mod job;
mod running;
mod worker;

pub(crate) use blocking::{Parker, forbid_in_async};
pub use drained::Drained;
pub(crate) use drained::SETTLE;
pub use handle::Task;
pub(crate) use job::{Ending, Header, Job, JobRef, Keeper};
pub(crate) use worker::{Home, launch};
