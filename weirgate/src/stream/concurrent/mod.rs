//! Maps that run several futures at once, on tasks that are reused from item to item.

mod exchange;
mod lane;
mod lanes;
mod map_concurrent;
mod order;

pub use map_concurrent::MapConcurrent;
pub use order::{AnyOrder, PerKey};
