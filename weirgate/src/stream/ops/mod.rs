//! Operators that run in the consumer's task and spawn nothing, one to a file.

pub(super) mod common;

mod batch;
mod buffer_until_changed;
mod buffered_sliding;
mod combine_latest;
mod debounce;
mod debounce_batch;
mod distinct_until_changed;
mod exhaust_map;
mod idle_timeout;
mod map_latest;
mod on_ok;
mod pairwise;
mod race_streams;
mod resume_on_error;
mod sample;
mod scan_with;
mod skip_last;
mod skip_until;
mod switch_map;
mod take_last;
mod throttle;
mod windowed;
mod with_latest_from;

pub use batch::Batch;
pub use buffer_until_changed::BufferUntilChanged;
pub use buffered_sliding::BufferedSliding;
pub use combine_latest::CombineLatest;
pub use debounce::Debounce;
pub use debounce_batch::DebounceBatch;
pub use distinct_until_changed::{DistinctUntilChanged, DistinctUntilChangedBy};
pub use exhaust_map::ExhaustMap;
pub use idle_timeout::IdleTimeout;
pub use map_latest::MapLatest;
pub use on_ok::{OkValues, OnOk};
pub use pairwise::Pairwise;
pub use race_streams::{RaceStreams, race_streams};
pub use resume_on_error::ResumeOnError;
pub use sample::Sample;
pub use scan_with::ScanWith;
pub use skip_last::SkipLast;
pub use skip_until::SkipUntil;
pub use switch_map::SwitchMap;
pub use take_last::TakeLast;
pub use throttle::Throttle;
pub use windowed::Windowed;
pub use with_latest_from::WithLatestFrom;

pub(super) use throttle::Edge;
