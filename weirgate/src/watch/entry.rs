//! One line of a dump or of a warning.

use std::panic::Location;
use std::time::Duration;

/// A live thing, or several that are alike.
///
/// Siblings are alike when they have the same kind, name, site and span, and wait for the same
/// limiters. Their counts are added up, their times are the extremes, and their children are merged.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Entry {
    /// What it is.
    pub kind: Kind,
    /// The name that it was given. For a request, that is its method and path.
    pub name: Option<String>,
    /// The line that made it. A [`run`](crate::Limiter::run) has none until its work first yields.
    pub site: Option<&'static Location<'static>>,
    /// How many this entry stands for.
    pub count: usize,
    /// The age of the oldest, on the real clock. For a holder, that is how long it has had its slot.
    pub age: Option<Duration>,
    /// The name of the `tracing` span in which it began.
    pub span: Option<&'static str>,
    /// The limiters and pools in whose queues it, or work beneath it, waits.
    pub waiting_for: Vec<String>,
    /// The time that is left until the nearest deadline.
    pub deadline_in: Option<Duration>,
    /// The tasks of a group or a map, the children of a scope, or the readers of a subject.
    pub running: Option<usize>,
    /// How full a limiter, a pool or a subject is.
    pub load: Option<Load>,
    /// The holders of its slots, or the work beneath it. Stalls come first, and then the oldest.
    pub children: Vec<Entry>,
    /// How many more children there are, which were left out to keep the dump short.
    pub omitted: usize,
}

/// What an [`Entry`] stands for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Kind {
    /// A [`Limiter`](crate::Limiter).
    Limiter,
    /// A [`Pool`](crate::Pool).
    Pool,
    /// A [`Subject`](crate::Subject).
    Subject,
    /// A [`TaskGroup`](crate::TaskGroup).
    Group,
    /// A [`scope`](crate::scope()) of any kind.
    Scope,
    /// A concurrent map over a stream.
    Map,
    /// Work on a task of its own: a job, a spawned child or a [`Deferred`](crate::Deferred).
    Task,
    /// A call of [`run`](crate::Limiter::run) that has a slot.
    Run,
    /// A [`Permit`](crate::Permit).
    Permit,
    /// A permit with a [label](crate::Permit::set_label), as a layer gives to each request.
    Request,
    /// A subscription to a subject.
    Reader,
}

impl Kind {
    /// Its name in lower case.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Limiter => "limiter",
            Self::Pool => "pool",
            Self::Subject => "subject",
            Self::Group => "group",
            Self::Scope => "scope",
            Self::Map => "map",
            Self::Task => "task",
            Self::Run => "run",
            Self::Permit => "permit",
            Self::Request => "request",
            Self::Reader => "reader",
        }
    }
}

/// How full a limiter, a pool or a subject is.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Load {
    /// Slots in use, or items that a subject keeps.
    pub used: usize,
    /// The limit, or a subject's capacity.
    pub limit: usize,
    /// Callers that wait.
    pub waiting: usize,
    /// How long the oldest of them has waited.
    pub oldest_wait: Option<Duration>,
    /// How long nothing has moved, once that counts as a stall.
    pub stalled_for: Option<Duration>,
    /// Whether those who wait do so for a rate or a pause.
    pub throttled: bool,
    /// The time until a rate or a pause next lets one of them start.
    pub next_start_in: Option<Duration>,
    /// Whether the limiter's breaker is open, or waits for a trial.
    pub breaker_open: bool,
    /// Whether work is refused because a shared limit is out of reach.
    pub unavailable: bool,
}
