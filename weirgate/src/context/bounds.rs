//! The part of the context that ends work: its deadline and its cancel signal.
//!
//! Work that can be detached inherits its bounds through a [`Link`]. Detaching cuts the link,
//! which frees that work and all that it has started already.

use std::sync::Arc;

use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use crate::clock::earliest;
use crate::sync::Mutex;

/// A cancel signal. It is cloned for each job, and cloning a bare token takes a lock.
pub(crate) type Signal = Arc<CancellationToken>;

#[derive(Debug, Clone)]
pub(crate) struct Bounds {
    pub(super) deadline: Option<Instant>,
    pub(super) signal: Option<Signal>,
    inherited: Option<Link>,
}

#[derive(Debug, Clone)]
pub(crate) struct Link(Arc<Parent>);

#[derive(Debug)]
struct Parent {
    bounds: Mutex<Bounds>,
}

impl Link {
    pub(super) fn set_deadline(&self, deadline: Option<Instant>) {
        self.0.bounds.lock().deadline = deadline;
    }

    pub(crate) fn cut(&self) {
        *self.0.bounds.lock() = Bounds::NONE;
    }
}

impl Drop for Parent {
    fn drop(&mut self) {
        // A loop, because the last of a line of tasks may hold the links of all before it.
        let mut next = self.bounds.get_mut().inherited.take();
        while let Some(mut parent) = next.and_then(|link| Arc::into_inner(link.0)) {
            next = parent.bounds.get_mut().inherited.take();
        }
    }
}

impl Bounds {
    pub(crate) const NONE: Self = Self {
        deadline: None,
        signal: None,
        inherited: None,
    };

    pub(crate) fn behind(link: Link) -> Self {
        Self {
            inherited: Some(link),
            ..Self::NONE
        }
    }

    #[inline]
    pub(crate) fn is_none(&self) -> bool {
        self.deadline.is_none() && self.signal.is_none() && self.inherited.is_none()
    }

    /// Moves these bounds behind a link, unless there is nothing to cut.
    pub(super) fn link(&mut self) -> Option<Link> {
        if !self.is_none() {
            let bounds = Mutex::new(std::mem::replace(self, Self::NONE));
            self.inherited = Some(Link(Arc::new(Parent { bounds })));
        }
        self.inherited.clone()
    }

    #[inline]
    pub(crate) fn shortened(mut self, deadline: Option<Instant>) -> Self {
        self.deadline = earliest(self.deadline, deadline);
        self
    }

    /// Adds a signal that also fires when the one it replaces does.
    pub(crate) fn add_signal(&mut self) -> Signal {
        let outer = self.signal.as_deref();
        let signal = outer.map_or_else(CancellationToken::new, CancellationToken::child_token);
        self.signal.insert(Arc::new(signal)).clone()
    }

    #[inline]
    pub(crate) fn deadline(&self) -> Option<Instant> {
        let mut deadline = None;
        self.visit(|bounds| deadline = earliest(deadline, bounds.deadline));
        deadline
    }

    /// Calls `f` on these bounds and on each that they inherit.
    #[inline]
    pub(super) fn visit(&self, mut f: impl FnMut(&Self)) {
        f(self);
        let mut next = self.inherited.clone();
        while let Some(link) = next {
            let parent = link.0.bounds.lock();
            f(&parent);
            next = parent.inherited.clone();
        }
    }
}
