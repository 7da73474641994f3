//! What the compiler promises about the public types. These tests fail by not compiling.

use std::error::Error;
use std::fmt::Debug;

use weirgate_redis::{
    Acquire, ConnectError, Credentials, Deployment, FleetBuilder, FleetError, FleetLimiter,
    FleetPermit, Request,
};

fn handle<T: Send + Sync + Clone + Debug>() {}
fn shareable<T: Send + Sync + Debug + 'static>() {}
fn error<T: Error + Send + Sync + Clone + 'static>() {}

#[test]
fn handles_permits_and_errors_cross_threads() {
    handle::<FleetLimiter>();
    handle::<FleetBuilder>();
    handle::<Deployment>();
    handle::<Credentials>();
    handle::<Request<'_>>();
    shareable::<Acquire>();
    shareable::<FleetPermit>();
    error::<ConnectError>();
    error::<FleetError>();
}
