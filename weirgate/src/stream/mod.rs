//! Operators for streams, all of them methods of [`FlowExt`].

mod cpu_batch;
mod cpu_board;
mod ext;
mod lanes;
mod map_concurrent;
mod map_cpu;
mod order;

use futures_core::Stream;

pub use ext::{FlowExt, MapPerKey};
pub use map_concurrent::MapConcurrent;
pub use map_cpu::MapCpu;

/// The size hint of an input that may have ended, plus the items already taken from it.
fn hint_plus(input: Option<&impl Stream>, held: usize) -> (usize, Option<usize>) {
    let (least, most) = input.map_or((0, Some(0)), Stream::size_hint);
    (
        least.saturating_add(held),
        most.and_then(|most| most.checked_add(held)),
    )
}
