//! Maps that run several futures at once, on tasks that are reused from item to item.

mod lane;
mod lane_board;
mod lanes;
mod map_concurrent;
mod order;
mod pace;

pub use map_concurrent::MapConcurrent;
pub(super) use order::{AnyOrder, PerKey};
