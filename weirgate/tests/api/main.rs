//! Tests of the public API.
#![cfg(not(weirgate_loom))]

mod auto_traits;
mod bursts;
mod combine;
mod context;
mod deferred;
mod fan_out;
mod fan_out_forms;
mod fan_out_model;
mod fan_out_tasks;
mod group;
mod limiter;
mod limiter_faults;
mod limiter_model;
mod limiter_shutdown;
mod limiter_waiting;
mod long_queues;
mod map_concurrent;
mod map_cpu;
mod map_per_key;
mod pool;
mod scope;
mod scope_limit;
mod scope_ownership;
mod scope_polling;
mod shutdown;
mod shutdown_time;
mod support;
mod task;
mod timeout;
mod window_by;
