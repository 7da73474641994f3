//! The tree of owners, and an owner's wait for the work beneath it.
//!
//! Each task, scope, group and map is a [`Node`]. An [`Owner`] is the code that runs at a node:
//! while it is polled or dropped, each task that it cancels becomes a child of that node.
//! ARCHITECTURE.md follows one cancellation through the tree.

mod current;
mod ending;
mod expiry;
mod node;
mod owned;

pub(crate) use current::{Owner, cancel, is_current_stopped};
pub(crate) use ending::{Ending, Endings};
pub(crate) use expiry::{expiring, is_expiring};
pub(crate) use node::{Node, NodeRef, Site};
pub(crate) use owned::{Owned, owned};
