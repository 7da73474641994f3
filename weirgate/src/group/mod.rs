//! The long-lived owner of a component's background work.

mod supervise;
mod task_group;

pub use task_group::TaskGroup;
