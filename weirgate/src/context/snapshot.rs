//! A span and values, kept for code that someone else will poll.

use super::captured::Context;

/// The current span and [values](super::with_value), to be entered later. It has no deadline and no
/// cancel signal.
///
/// weirgate's own calls need none. It is for what another library polls after the caller has
/// returned, such as the body of a response.
///
/// ```
/// use weirgate::context::{self, Snapshot};
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() {
/// let mut snapshot = context::with_value(7_u32, async { Snapshot::current() }).await;
/// assert_eq!(context::get::<u32>(), None);
/// assert_eq!(snapshot.enter(context::get::<u32>), Some(7));
/// # }
/// ```
#[derive(Clone)]
#[must_use = "it does nothing until it is entered"]
pub struct Snapshot(Context);

impl Snapshot {
    /// The span and the values of the running code.
    #[inline]
    pub fn current() -> Self {
        Self(Context::background())
    }

    /// Runs `f` in that span, with those values in place of the current ones.
    #[inline]
    pub fn enter<R>(&mut self, f: impl FnOnce() -> R) -> R {
        self.0.enter_in_task(f)
    }
}

opaque_debug!(Snapshot);
