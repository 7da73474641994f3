//! A limit on an HTTP service, with refusals as responses.

mod body;
mod budget;
mod cut;
mod error;
mod frames;
mod framing;
mod future;
mod grpc;
mod layer;
mod policy;
mod progress;
mod request_body;
mod sending;
mod service;
mod throughput;
mod upload;
mod watched;
mod work;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use body::OverloadBody;
pub use error::{ClientStalled, PermitRevoked};
use frames::{FrameResult, into_bytes};
pub use future::OverloadFuture;
pub use layer::OverloadLayer;
pub use request_body::RequestBody;
pub use service::Overload;

use crate::BoxError;

/// No user code runs under these locks, so a poisoned one is still sound.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
