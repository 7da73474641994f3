//! Operators for streams, all of them methods of [`FlowExt`].

mod concurrent;
mod cpu;
mod ext;
mod hint;
mod ops;
mod read_ahead;

pub use crate::fan_out::{Items, Weighed, terminal};
pub use concurrent::{AnyOrder, MapConcurrent, PerKey};
pub use cpu::MapCpu;
pub use ext::{FlowExt, MapPerKey};
pub use ops::{
    Batch, BufferUntilChanged, BufferedSliding, CombineLatest, Debounce, DebounceBatch,
    DistinctUntilChanged, DistinctUntilChangedBy, ExhaustMap, IdleTimeout, MapLatest, OkValues,
    OnOk, Pairwise, RaceStreams, ResumeOnError, Sample, ScanWith, SkipLast, SkipUntil, SwitchMap,
    TakeLast, Throttle, Windowed, WithLatestFrom, race_streams,
};
pub use read_ahead::{ConcatMapEager, Overflow, Prefetch};
