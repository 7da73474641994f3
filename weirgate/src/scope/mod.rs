//! Children that cannot outlive the call that started them.
//!
//! [`scope`], [`first_success`] and [`supervised`] are three rules on one core:
//!
//! | Call | Ends when | Result |
//! |---|---|---|
//! | `scope` | the body and all children succeed, or one fails | the body's value, or the first error |
//! | `first_success` | one child succeeds, or all fail | the value, or every error |
//! | `supervised` | all children have ended | each outcome, in fork order |
//!
//! Whichever way a scope ends, all work beneath it has been dropped when it returns. If the scope's
//! future is itself dropped, its children are cancelled, and the nearest enclosing owner waits.

mod child;
mod collector;
mod driver;
mod entry;
mod fork;
mod handle;
mod limit;
mod member;
mod outcome;
mod permit;
pub mod rule;
mod spawn;
mod status;

pub use child::Child;
pub use entry::{Scoped, first_success, scope, supervised};
pub use handle::Scope;
pub use outcome::{AllFailed, Outcome};
pub use rule::{FailFast, Gather};
