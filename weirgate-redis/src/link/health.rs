//! Logs each cause of failure once, and spaces out the attempts after it.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::time::Instant;

use super::error::ConnectError;
use crate::shared::lock;

const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);
/// Bounds the memory and the log if a server words every refusal differently.
const MOST_CAUSES: usize = 32;

/// How one script has fared since it last succeeded.
#[derive(Clone)]
pub(super) struct Health {
    /// One entry for each script, so that a cause which they share is logged once.
    scripts: Arc<Mutex<Vec<Failures>>>,
    index: usize,
    longest_pause: Duration,
}

#[derive(Default)]
struct Failures {
    causes: Vec<String>,
    pause: Duration,
    retry_at: Option<Instant>,
}

impl Health {
    pub(super) fn new(lease: Duration) -> Self {
        Self {
            scripts: Arc::new(Mutex::new(vec![Failures::default()])),
            index: 0,
            // A longer pause could lose a lease that the server is back in time to renew.
            longest_pause: (lease / 6).clamp(FIRST_PAUSE, LONGEST_PAUSE),
        }
    }

    pub(super) fn for_another_script(&self) -> Self {
        let mut scripts = lock(&self.scripts);
        scripts.push(Failures::default());
        let index = scripts.len() - 1;
        Self {
            index,
            ..self.clone()
        }
    }

    pub(super) fn retry_at(&self) -> Instant {
        let retry_at = lock(&self.scripts)[self.index].retry_at;
        retry_at.unwrap_or_else(Instant::now)
    }

    pub(super) fn succeed(&self) {
        lock(&self.scripts)[self.index] = Failures::default();
    }

    pub(super) fn fail(&self, error: &ConnectError) {
        let (cause, now) = (&error.reason, Instant::now());
        let mut scripts = lock(&self.scripts);
        let is_new = !scripts.iter().any(|script| script.causes.contains(cause));
        let own = &mut scripts[self.index];
        // Calls that were under way together count as one failure.
        if own.retry_at.is_none_or(|at| at <= now) {
            own.pause = (own.pause * 2).clamp(FIRST_PAUSE, self.longest_pause);
            own.retry_at = Some(now + own.pause.mul_f64(0.5 + fastrand::f64() / 2.0));
        }
        if own.causes.contains(cause) || own.causes.len() == MOST_CAUSES {
            return;
        }
        own.causes.push(cause.clone());
        drop(scripts);
        if is_new {
            tracing::warn!(cause, "out of touch with the fleet");
        }
    }
}
