//! A map that runs a blocking function on a pool's threads, a batch of items at a time.

mod batch;
mod board;
mod map_cpu;

pub use map_cpu::MapCpu;
