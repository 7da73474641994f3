//! Work that runs on its own, and the [`Task`] handle that owns it.
//!
//! A [`Job`] wraps the user's future, and is spawned as one Tokio task. One that may have to wait
//! for a slot is boxed as a [`QueuedJob`], for the [`JobQueue`] of a limiter or a scope.

mod blocking;
mod combine;
mod deferred;
mod drained;
mod executor;
mod handle;
mod job;
mod join;
mod outcome;
mod queued;
mod runtime;
mod timeout;

pub(crate) use blocking::{Parker, forbid_in_async};
pub use combine::{Any, Race, Running, any, race, zip};
pub use deferred::{Deferred, Get};
pub use drained::Drained;
pub(crate) use drained::{SETTLE, until_cut};
pub(crate) use executor::{Executor, Threads};
pub use handle::Task;
pub(crate) use job::{Job, Setup, boxed_if_large, spawn};
pub(crate) use outcome::{Failure, error_of, never_fails};
pub(crate) use queued::{Hold, JobQueue, QueuedJob, Route, Start, yield_to_others};
pub(crate) use runtime::OwnedRuntime;
pub use timeout::{Timeout, timeout, timeout_at};
