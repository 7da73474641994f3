//! The fleet's limit, against real servers on loopback.

mod log;
mod process;
mod proxy;
mod server;
mod starting;
mod support;
mod topology;

mod auto_traits;
mod calls;
#[cfg(target_os = "linux")]
mod clock;
mod connecting;
mod failover;
mod fault_run;
mod faults;
#[cfg(feature = "metrics")]
mod gauges;
mod layers;
mod limits;
mod outage_share;
mod rates;
mod refusals;
mod released;
mod sharing;
mod together;
mod weights;
