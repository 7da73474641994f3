//! A shutdown's steps, sent to the `metrics` facade.

use metrics::{counter, histogram};

use super::Step;

const PHASES: [&str; 4] = ["producer_stop", "drain", "queue_cancel", "close"];

pub(super) fn report(step: &Step) {
    let name = || step.name.clone();
    let outcome = step.outcome.label().replace(' ', "_");
    counter!("weirgate_shutdown_steps_total", "step" => name(), "outcome" => outcome).increment(1);
    for (phase, time) in PHASES.into_iter().zip(step.phases()) {
        if let Some(time) = time {
            histogram!("weirgate_shutdown_step_seconds", "step" => name(), "phase" => phase)
                .record(time);
        }
    }
}
