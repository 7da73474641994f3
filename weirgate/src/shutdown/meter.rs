//! A shutdown's steps, sent to the `metrics` facade.

use metrics::{Unit, counter, describe_counter, describe_histogram, histogram};

use super::Step;

const STEPS: &str = "weirgate_shutdown_steps_total";
const STEP_TIME: &str = "weirgate_shutdown_step_seconds";
const PHASES: [&str; 4] = ["producer_stop", "drain", "queue_cancel", "close"];

pub(super) fn report(step: &Step) {
    describe_counter!(STEPS, Unit::Count, "Shutdown steps, by how they ended.");
    describe_histogram!(STEP_TIME, Unit::Seconds, "Time in each phase of a step.");
    let name = || step.name.clone();
    let outcome = step.outcome.label().replace(' ', "_");
    counter!(STEPS, "step" => name(), "outcome" => outcome).increment(1);
    for (phase, time) in PHASES.into_iter().zip(step.phases()) {
        if let Some(time) = time {
            histogram!(STEP_TIME, "step" => name(), "phase" => phase).record(time);
        }
    }
}
