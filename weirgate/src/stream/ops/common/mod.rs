//! The parts that several operators are built from.

pub(crate) mod bursts;
pub(crate) mod feed;
pub(crate) mod newest;
pub(crate) mod quiet;
pub(crate) mod turn;
pub(crate) mod watch;
pub(crate) mod window;
