//! Trying again without making an overload worse.

mod attempts;
mod budget;
mod hedge;
mod nesting;
mod stream;
mod tries;

pub use attempts::{Retry, Retrying};
pub use budget::{RetryBudget, RetryBudgetBuilder};
pub use hedge::{Hedge, hedge};
pub use stream::{RetryStream, retry_stream};
pub use tries::Tries;
