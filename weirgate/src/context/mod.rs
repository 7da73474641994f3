//! What follows work wherever it runs.

mod bounds;
mod current;
mod owner;

pub(crate) use bounds::{Bounds, Link};
pub(crate) use current::Context;
pub(crate) use owner::{Hold, Owner, owned};
