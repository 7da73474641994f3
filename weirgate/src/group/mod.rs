//! The long-lived owner of a component's background work.

mod builder;
mod monitor;
mod supervise;
mod task_group;

pub use builder::TaskGroupBuilder;
pub use task_group::TaskGroup;
