//! A limit on an HTTP service, with refusals as responses.

mod body;
mod budget;
mod cut;
mod discard;
mod error;
mod frames;
mod framing;
mod future;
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

pub use body::OverloadBody;
pub use error::{ClientStalled, PermitRevoked};
use frames::{FrameResult, into_bytes};
pub use future::OverloadFuture;
pub use layer::OverloadLayer;
pub use request_body::RequestBody;
pub use service::Overload;

use crate::BoxError;
