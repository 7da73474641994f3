//! Operators that read a stream in a task of its own, into a bounded buffer.

mod buffer;
mod concat_map_eager;
mod overflow;
mod prefetch;

pub use concat_map_eager::ConcatMapEager;
pub use overflow::Overflow;
pub use prefetch::Prefetch;
