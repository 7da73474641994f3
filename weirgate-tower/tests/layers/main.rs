//! The layers, through their public API. HTTP goes over loopback sockets.

#[macro_use]
mod support;

mod admission;
mod auto_traits;
mod bodies;
mod grpc;
mod grpc_web;
mod hangs;
mod in_process;
mod options;
mod outbound;
mod outbound_grpc;
mod quotas;
mod retry_after;
mod shutdown;
mod stalls;
mod uploads;
