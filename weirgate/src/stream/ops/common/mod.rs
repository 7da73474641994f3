//! The parts that several operators are built from.

pub(crate) mod bursts;
pub(crate) mod deadline_check;
pub(crate) mod fused;
pub(crate) mod newest;
pub(crate) mod poll_on_wake;
pub(crate) mod read_budget;
pub(crate) mod window;
