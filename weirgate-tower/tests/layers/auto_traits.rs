//! What the compiler promises about the public types. These tests fail by not compiling.

use std::error::Error;
use std::fmt::Debug;

use weirgate_tower::{
    ClientStalled, Outbound, OutboundBody, OutboundLayer, OverloadLayer, PermitRevoked, RequestBody,
};

fn handle<T: Send + Sync + Clone + Debug + 'static>() {}
fn body<T: Send + Default + Debug + 'static>() {}
fn error<T: Error + Send + Sync + Copy + Eq + 'static>() {}

#[test]
fn layers_bodies_and_errors_cross_threads() {
    handle::<OverloadLayer>();
    handle::<OutboundLayer>();
    handle::<Outbound<()>>();
    body::<OutboundBody<String>>();
    body::<RequestBody<String>>();
    error::<ClientStalled>();
    error::<PermitRevoked>();
}
