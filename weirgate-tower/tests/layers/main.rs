//! The layers, through their public API. HTTP goes over loopback sockets.

#[macro_use]
mod support;

mod admission;
mod bodies;
mod grpc;
mod in_process;
mod shutdown;
