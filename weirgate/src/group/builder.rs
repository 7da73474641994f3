//! The ways to make a group.

use std::io;
use std::panic::Location;

use tokio::runtime::{Builder, Handle};

use super::task_group::TaskGroup;
use crate::error::nonzero;
use crate::task::OwnedRuntime;
use crate::watch::Site;

impl TaskGroup {
    /// A group whose children run on the runtime that is current when they are spawned.
    #[track_caller]
    pub fn new() -> Self {
        Self::builder().build()
    }

    /// A group whose children run on `runtime`.
    #[track_caller]
    pub fn on(runtime: Handle) -> Self {
        Self::builder().on(runtime).build()
    }

    /// A group with a runtime of its own. The group and its `threads` threads are called `name`.
    ///
    /// The runtime stops with the group, even if that is dropped in async code.
    ///
    /// # Errors
    ///
    /// If the runtime cannot be started.
    ///
    /// # Panics
    ///
    /// If `threads` is 0.
    #[track_caller]
    pub fn with_threads(name: impl Into<String>, threads: usize) -> io::Result<Self> {
        let name = name.into();
        if name.contains('\0') {
            let cause = "a thread's name cannot hold a NUL character";
            return Err(io::Error::new(io::ErrorKind::InvalidInput, cause));
        }
        let runtime = Builder::new_multi_thread()
            .worker_threads(nonzero("threads", threads))
            .thread_name(&name)
            .enable_all()
            .build()?;
        let threads = OwnedRuntime::new(runtime);
        let (site, runtime) = (Location::caller(), threads.handle.clone());
        Ok(Self::with(Some(name), site, Some(runtime), Some(threads)))
    }

    /// As [`new`](Self::new), with options.
    ///
    /// ```
    /// let workers = weirgate::TaskGroup::builder().name("workers").build();
    /// ```
    #[track_caller]
    pub fn builder() -> TaskGroupBuilder {
        TaskGroupBuilder {
            name: None,
            site: Location::caller(),
            runtime: None,
        }
    }
}

impl Default for TaskGroup {
    #[track_caller]
    fn default() -> Self {
        Self::new()
    }
}

/// Options for a [`TaskGroup`], from [`TaskGroup::builder`].
#[derive(Debug, Clone)]
#[must_use = "call `build` to get the group"]
pub struct TaskGroupBuilder {
    name: Option<String>,
    site: Site,
    runtime: Option<Handle>,
}

impl TaskGroupBuilder {
    /// Names the group in warnings and in the [`dump`](crate::dump()).
    ///
    /// With the `metrics` feature, a named group reports to the recorder that is installed when it
    /// is built.
    pub fn name(mut self, name: impl Into<String>) -> Self {
        self.name = Some(name.into());
        self
    }

    /// Runs the children on `runtime`, and not where they are spawned.
    pub fn on(mut self, runtime: Handle) -> Self {
        self.runtime = Some(runtime);
        self
    }

    /// Makes the group.
    pub fn build(self) -> TaskGroup {
        TaskGroup::with(self.name, self.site, self.runtime, None)
    }
}
