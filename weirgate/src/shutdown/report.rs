//! What a shutdown did, step by step.

use std::error::Error;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use super::CloseError;
use crate::{Drained, Panic};

/// What a [`Shutdown`](super::Shutdown) did. It prints as a table.
#[derive(Debug, Clone)]
pub struct Report {
    pub(super) lame_duck: Duration,
    pub(super) steps: Vec<Step>,
}

impl Report {
    /// The steps, in the order in which they closed: newest first.
    pub fn steps(&self) -> &[Step] {
        &self.steps
    }

    /// How long the [lame duck](super::ShutdownBuilder::lame_duck) lasted.
    pub fn lame_duck(&self) -> Duration {
        self.lame_duck
    }

    /// The time that the lame duck and all the steps took.
    pub fn elapsed(&self) -> Duration {
        let steps = self.steps.iter().map(|step| step.elapsed);
        self.lame_duck + steps.sum::<Duration>()
    }

    /// Whether every step [was clean](Step::is_clean).
    pub fn is_clean(&self) -> bool {
        self.steps.iter().all(Step::is_clean)
    }
}

/// The time of producer stop, drain, queue cancel and close, where a step has that phase.
pub(super) type Phases = [Option<Duration>; 4];

/// The closing of one resource.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Step {
    /// The name under which it was first registered.
    pub name: String,
    /// How it ended.
    pub outcome: StepOutcome,
    /// How long it took.
    pub elapsed: Duration,
    /// What became of its work, if it is a limiter or the like.
    pub drained: Option<Drained>,
    pub(super) is_producer: bool,
}

impl Step {
    pub(super) fn not_run(name: String, is_producer: bool) -> Self {
        Self {
            name,
            outcome: StepOutcome::NotRun,
            elapsed: Duration::ZERO,
            drained: None,
            is_producer,
        }
    }

    /// Whether the resource closed in time and all of its work finished.
    pub fn is_clean(&self) -> bool {
        matches!(self.outcome, StepOutcome::Closed)
            && self.drained.is_none_or(|drained| drained.is_clean())
    }

    pub(super) fn phases(&self) -> Phases {
        match self.drained {
            _ if self.is_producer => [Some(self.elapsed), None, None, None],
            Some(drained) => {
                let (drain, cancel) = (drained.drain_time, drained.cancel_time);
                let close = self.elapsed.saturating_sub(drain).saturating_sub(cancel);
                [None, Some(drain), Some(cancel), Some(close)]
            }
            None => [None, None, None, Some(self.elapsed)],
        }
    }
}

/// How a [`Step`] ended.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub enum StepOutcome {
    /// The resource closed. [`Step::drained`] says whether a limiter had to give up work for that.
    Closed,
    /// The closer returned an error.
    Failed(Arc<dyn Error + Send + Sync>),
    /// The closer panicked.
    Panicked(Panic),
    /// The closer ran out of time. It was dropped, or left behind if it was blocking its thread.
    TimedOut,
    /// The closer was cut short by a second signal, or because its runtime stopped.
    Interrupted,
    /// The runtime stopped before this step's turn.
    NotRun,
}

impl StepOutcome {
    pub(super) fn of(result: Result<(), CloseError>) -> Self {
        result.map_or_else(|error| Self::Failed(error.into()), |()| Self::Closed)
    }

    pub(super) fn label(&self) -> &'static str {
        match self {
            Self::Closed => "closed",
            Self::Failed(_) => "failed",
            Self::Panicked(_) => "panicked",
            Self::TimedOut => "timed out",
            Self::Interrupted => "interrupted",
            Self::NotRun => "not run",
        }
    }

    pub(super) fn cause(&self) -> Option<String> {
        match self {
            Self::Failed(error) => Some(error.to_string()),
            Self::Panicked(panic) => Some(panic.message().to_owned()),
            _ => None,
        }
    }
}

impl fmt::Display for StepOutcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.cause() {
            Some(cause) => write!(f, "{}: {cause}", self.label()),
            None => f.write_str(self.label()),
        }
    }
}
