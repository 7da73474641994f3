//! Deadlines. Only the owner of one acts on it: all else may read it, and keeps no copy.

use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use tokio::runtime::Handle;
use tokio::time::{Instant, Sleep, sleep};

use super::cancellation::{Cancellation, Listener};
use super::current::with;
use crate::clock::{earliest, has_passed};
use crate::sync::OnDrop;

/// The earliest deadline of the [`timeout`](crate::timeout)s and scopes around this code that are
/// still running. During a scope's [`grace`](crate::Scoped::grace), the scope's deadline is the end
/// of the grace.
///
/// Pass it on to remote calls, so that they stop when the caller does.
#[inline]
pub fn deadline() -> Option<Instant> {
    with(|ambient| {
        let shared = ambient
            .cancellation
            .as_ref()
            .and_then(Cancellation::deadline);
        earliest(ambient.unshared_deadline, shared)
    })
}

/// An owner that has not acted this long after its deadline is not being polled.
const OWNER_PATIENCE: Duration = Duration::from_secs(1);

/// Holds work back while its deadline has passed: the owner is about to drop it, or else to end.
#[derive(Default)]
pub(crate) struct HoldIfLate(Option<Box<Hold>>);

struct Hold {
    deadline: Option<Instant>,
    listener: Listener,
    patience: Pin<Box<Sleep>>,
}

impl HoldIfLate {
    /// False if there is certainly no deadline.
    #[inline(always)]
    pub(crate) fn may_hold() -> bool {
        with(|it| it.unshared_deadline.is_some() || it.cancellation.is_some())
    }

    #[inline(always)]
    pub(crate) fn is_late() -> bool {
        Self::may_hold() && has_passed(deadline())
    }

    #[inline(always)]
    pub(crate) fn poll(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        match Self::may_hold() && self.is_held(cx) {
            true => Poll::Pending,
            false => Poll::Ready(()),
        }
    }

    #[inline(never)]
    fn is_held(&mut self, cx: &mut Context<'_>) -> bool {
        let passed = deadline();
        if !has_passed(passed) || Handle::try_current().is_err() {
            return false;
        }
        self.0.take_if(|hold| hold.deadline != passed);
        let hold = self.0.get_or_insert_with(|| {
            Box::new(Hold {
                deadline: passed,
                listener: Listener::default(),
                patience: Box::pin(sleep(OWNER_PATIENCE)),
            })
        });
        let cancellation = Cancellation::current().expect("there is a deadline");
        hold.listener.listen(cancellation, cx.waker());
        has_passed(deadline()) && hold.patience.as_mut().poll(cx).is_pending()
    }
}

/// The deadline of a timeout or a scope. It is in force until this is dropped.
#[derive(Default)]
pub(crate) struct OwnDeadline {
    /// Made when work on another task first needs it.
    shared: Option<Cancellation>,
    /// The parent of that, to compare with no lock.
    outer: Option<Cancellation>,
}

impl OwnDeadline {
    pub(crate) fn shared(shared: Option<Cancellation>) -> Self {
        Self {
            shared,
            outer: None,
        }
    }

    /// Runs `f` under `deadline`, and under whatever is around this call, which may change from
    /// poll to poll.
    #[inline]
    pub(crate) fn enter<R>(&mut self, deadline: Option<Instant>, f: impl FnOnce() -> R) -> R {
        let was_shared = self.shared.is_some();
        match self.shared.take() {
            Some(own) => {
                let outer = with(|ambient| ambient.share().take());
                if outer != self.outer {
                    own.set_parent(outer.clone());
                }
                self.outer = outer;
                with(|ambient| ambient.cancellation = Some(own));
            }
            None if deadline.is_none() => return f(),
            None => with(|ambient| {
                ambient.share();
                ambient.unshared_deadline = deadline;
            }),
        }
        let _restore = OnDrop(|| {
            with(|ambient| {
                if ambient.unshared_deadline.take().is_none() {
                    self.shared = ambient.cancellation.take();
                    if !was_shared {
                        self.outer = self.shared.as_ref().and_then(Cancellation::parent);
                    }
                    ambient.cancellation = self.outer.clone();
                }
            });
        });
        f()
    }
}

impl Drop for OwnDeadline {
    #[inline]
    fn drop(&mut self) {
        if let Some(shared) = &self.shared {
            shared.set_deadline(None);
        }
    }
}
