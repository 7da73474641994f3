//! Operators for streams, all of them methods of [`FlowExt`].

mod buffer_until_changed;
mod buffered_sliding;
mod bursts;
mod cpu_batch;
mod cpu_board;
mod debounce;
mod debounce_batch;
mod distinct_until_changed;
mod ext;
mod ext_timing;
mod ext_windows;
mod feed;
mod idle_timeout;
mod lanes;
mod map_concurrent;
mod map_cpu;
mod on_ok;
mod order;
mod pairwise;
mod resume_on_error;
mod scan_with;
mod skip_last;
mod take_last;
mod throttle;
mod timed;
mod window;
mod windowed;

use futures_core::Stream;

pub use buffer_until_changed::BufferUntilChanged;
pub use buffered_sliding::BufferedSliding;
pub use debounce::Debounce;
pub use debounce_batch::DebounceBatch;
pub use distinct_until_changed::{DistinctUntilChanged, DistinctUntilChangedBy};
pub use ext::{FlowExt, MapPerKey};
pub use idle_timeout::IdleTimeout;
pub use map_concurrent::MapConcurrent;
pub use map_cpu::MapCpu;
pub use on_ok::{OkValues, OnOk};
pub use pairwise::Pairwise;
pub use resume_on_error::ResumeOnError;
pub use scan_with::ScanWith;
pub use skip_last::SkipLast;
pub use take_last::TakeLast;
pub use throttle::Throttle;
pub use windowed::Windowed;

/// The size hint of an input that may have ended, plus the items already taken from it.
fn hint_plus(input: Option<&impl Stream>, held: usize) -> (usize, Option<usize>) {
    let (least, most) = input.map_or((0, Some(0)), Stream::size_hint);
    (
        least.saturating_add(held),
        most.and_then(|most| most.checked_add(held)),
    )
}
