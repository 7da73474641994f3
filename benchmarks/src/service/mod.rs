//! Work as a service runs it: with metrics, and for each request a span, a value and a deadline.
//!
//! The subscriber is global and would slow other rows, so these come last.

mod by_hand;
mod calls;
mod layer;

use std::sync::LazyLock;
use std::time::Duration;

use metrics_exporter_prometheus::{PrometheusBuilder, PrometheusHandle};
use weirgate::Limiter;

use crate::harness::Row;

const CALLERS: u64 = 48;
const LIMIT: usize = 5;
/// Room for three calls of each caller.
const QUEUE: usize = 256;
const TIMEOUT: Duration = Duration::from_secs(30);

static PROMETHEUS: LazyLock<PrometheusHandle> = LazyLock::new(|| {
    tracing::subscriber::set_global_default(tracing_subscriber::registry()).unwrap();
    PrometheusBuilder::new().install_recorder().unwrap()
});

tokio::task_local! {
    static REQUEST_ID: u64;
}

pub fn rows() -> Vec<Row> {
    calls::rows().into_iter().chain([layer::row()]).collect()
}

/// Also empties the recorder's histograms of the last round.
fn named_limiter() -> Limiter {
    PROMETHEUS.run_upkeep();
    Limiter::builder(LIMIT, QUEUE).name("service").build()
}
