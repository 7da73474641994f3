//! A map that runs a blocking function on a pool's threads, a batch of items at a time.

mod batch;
mod map_cpu;
mod queue;

pub use map_cpu::MapCpu;
