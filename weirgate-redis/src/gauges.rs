//! The fleet's limit and the state of the connection, for the `metrics` facade.

use std::sync::Arc;
use std::time::Duration;

use metrics::{Unit, describe_gauge, gauge};
use tokio::time::timeout;

use crate::shared::{Shared, lock};

const LIMIT: &str = "weirgate_fleet_limit";
const CONNECTED: &str = "weirgate_fleet_connected";
/// An exporter may drop a series that is idle, so both are registered and set again this often.
const PERIOD: Duration = Duration::from_millis(100);

/// Reports until the member has left.
pub(crate) fn start(shared: Arc<Shared>) {
    describe_gauge!(LIMIT, Unit::Count, "The slots of the whole fleet.");
    describe_gauge!(CONNECTED, "1 while the fleet's server answers.");
    report(&shared);
    tokio::spawn(async move {
        while timeout(PERIOD, shared.left.cancelled()).await.is_err() {
            report(&shared);
        }
        report(&shared);
    });
}

fn report(shared: &Shared) {
    let status = *lock(&shared.status);
    let labels = [("limiter", shared.local.name().unwrap_or("").to_owned())];
    gauge!(LIMIT, &labels).set(status.limit as f64);
    gauge!(CONNECTED, &labels).set(u8::from(status.is_connected));
}
