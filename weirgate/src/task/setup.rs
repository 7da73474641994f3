//! What a job is given besides its work.

use super::Home;
use crate::context::{Context, Link, Signal};

pub(crate) struct Setup {
    pub(super) home: Home,
    pub(super) context: Context,
    pub(super) link: Option<Link>,
    pub(super) stop_signal: Option<Signal>,
}

impl Setup {
    /// For work that keeps its whole context when it is detached.
    #[inline]
    pub(crate) fn new(home: Home, context: Context) -> Self {
        Self {
            home,
            context,
            link: None,
            stop_signal: None,
        }
    }

    /// For work that has its caller's deadline and cancel signal until it is detached.
    #[inline(always)]
    pub(crate) fn detachable(home: Home, mut context: Context) -> Self {
        let link = context.link();
        Self {
            link,
            ..Self::new(home, context)
        }
    }

    /// For work that cannot be dropped once it runs. It is signalled instead, and not waited for.
    pub(crate) fn uninterruptible(self) -> Self {
        let signal = Signal::default();
        Self {
            context: self.context.with_signal(signal.clone()),
            stop_signal: Some(signal),
            ..self
        }
    }
}
