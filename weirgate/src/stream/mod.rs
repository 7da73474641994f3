//! Operators for streams, all of them methods of [`FlowExt`].

mod buffer_until_changed;
mod buffered_sliding;
mod bursts;
mod combine_latest;
mod concat_map_eager;
mod cpu_batch;
mod cpu_board;
mod debounce;
mod debounce_batch;
mod distinct_until_changed;
mod exhaust_map;
mod ext;
mod feed;
mod idle_timeout;
mod lane;
mod lane_board;
mod lanes;
mod map_concurrent;
mod map_cpu;
mod newest;
mod on_ok;
mod order;
mod pace;
mod pairwise;
mod prefetch;
mod quiet;
mod race_streams;
mod read_ahead;
mod resume_on_error;
mod scan_with;
mod skip_last;
mod skip_until;
mod switch_map;
mod take_last;
mod throttle;
mod timer;
mod turn;
mod watch;
mod window;
mod windowed;
mod with_latest_from;

use futures_core::Stream;

pub use buffer_until_changed::BufferUntilChanged;
pub use buffered_sliding::BufferedSliding;
pub use combine_latest::CombineLatest;
pub use concat_map_eager::ConcatMapEager;
pub use debounce::Debounce;
pub use debounce_batch::DebounceBatch;
pub use distinct_until_changed::{DistinctUntilChanged, DistinctUntilChangedBy};
pub use exhaust_map::ExhaustMap;
pub use ext::{FlowExt, MapPerKey};
pub use idle_timeout::IdleTimeout;
pub use map_concurrent::MapConcurrent;
pub use map_cpu::MapCpu;
pub use on_ok::{OkValues, OnOk};
pub use pairwise::Pairwise;
pub use prefetch::{Overflow, Prefetch};
pub use race_streams::{RaceStreams, race_streams};
pub use resume_on_error::ResumeOnError;
pub use scan_with::ScanWith;
pub use skip_last::SkipLast;
pub use skip_until::SkipUntil;
pub use switch_map::SwitchMap;
pub use take_last::TakeLast;
pub use throttle::Throttle;
pub use windowed::Windowed;
pub use with_latest_from::WithLatestFrom;

/// `hint_plus`, for a stream whose `Stream` impl has no bounds.
type Hint<S> = fn(Option<&S>, usize) -> (usize, Option<usize>);

/// The size hint of an input that may have ended, plus the items already taken from it.
fn hint_plus(input: Option<&impl Stream>, held: usize) -> (usize, Option<usize>) {
    let (least, most) = input.map_or((0, Some(0)), Stream::size_hint);
    (
        least.saturating_add(held),
        most.and_then(|most| most.checked_add(held)),
    )
}
