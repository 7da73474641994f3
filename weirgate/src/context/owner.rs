//! Waiting for cancelled work to be dropped.
//!
//! Dropping a task only asks its worker to drop it. The worker is given a [`Hold`] on the
//! [`Owner`] that is being polled or dropped on this thread, and the owner waits for its holds.
//!
//! 1. An owner allocates nothing until work is cancelled beneath it.
//! 2. An owner that cannot wait names an heir, and holds that heir until its own holds are gone.
//! 3. Heirs form no cycle, so work that cancels itself or its ancestors still ends.

use std::cell::Cell;
use std::future::poll_fn;
use std::mem::{self, ManuallyDrop};
use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use crate::sync::{Mutex, per_thread, register, wake};

type Tally = Arc<Mutex<Count>>;

#[derive(Debug, Default)]
struct Count {
    holds: usize,
    waiter: Option<Waker>,
    heir: Option<Hold>,
}

enum Frame {
    Unowned,
    Owned(Option<Tally>),
}

per_thread! {
    // `Unowned` whenever a thread ends, so it needs no destructor.
    static FRAME: ManuallyDrop<Cell<Frame>> = ManuallyDrop::new(Cell::new(Frame::Unowned));
}

#[derive(Debug, Default)]
pub(crate) struct Owner {
    tally: Option<Tally>,
}

impl Owner {
    /// Runs a poll or a drop, and counts the work that it cancels.
    #[inline]
    pub(crate) fn enter<R>(&mut self, f: impl FnOnce() -> R) -> R {
        struct Leave<'a>(&'a mut Owner, Frame);
        impl Drop for Leave<'_> {
            #[inline]
            fn drop(&mut self) {
                let outer = mem::replace(&mut self.1, Frame::Unowned);
                if let Frame::Owned(tally @ Some(_)) = FRAME.with(|frame| frame.replace(outer)) {
                    self.0.tally = tally;
                }
            }
        }
        let outer = FRAME.with(|frame| frame.replace(Frame::Owned(self.tally.take())));
        let _leave = Leave(self, outer);
        f()
    }

    /// Whether nothing was ever cancelled beneath this owner.
    #[inline]
    pub(crate) fn is_untouched(&self) -> bool {
        self.tally.is_none()
    }

    /// Ready when all work cancelled beneath this owner has been dropped.
    #[inline]
    pub(crate) fn poll_settled(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        let Some(tally) = &self.tally else {
            return Poll::Ready(());
        };
        let mut count = tally.lock();
        if count.holds > 0 {
            let _stale = register(&mut count.waiter, cx.waker());
            drop(count);
            return Poll::Pending;
        }
        drop(count);
        self.tally = None;
        Poll::Ready(())
    }

    pub(crate) async fn settled(&mut self) {
        poll_fn(|cx| self.poll_settled(cx)).await;
    }

    /// Makes `heir` wait for what this owner waits for. False if that would close a cycle.
    pub(crate) fn bequeath(&mut self, heir: &Hold) -> bool {
        let Some(tally) = &self.tally else {
            return true;
        };
        let link = heir.clone();
        let mut count = tally.lock();
        if count.holds == 0 || count.heir.is_some() {
            return true;
        }
        count.heir = Some(link);
        drop(count);

        // Linking before looking lets at least one of two racing owners see their cycle.
        let mut next = Some(heir.tally().clone());
        while let Some(ancestor) = next {
            if Arc::ptr_eq(&ancestor, tally) {
                let _link = tally.lock().heir.take();
                return false;
            }
            next = (ancestor.lock().heir.as_ref()).map(|heir| heir.tally().clone());
        }
        true
    }
}

impl Drop for Owner {
    #[inline]
    fn drop(&mut self) {
        if self.tally.is_some()
            && let Some(heir) = Hold::current()
        {
            self.bequeath(&heir);
        }
    }
}

/// Runs `future`, then waits for the work that it cancelled.
pub(crate) async fn owned<F: Future>(future: F) -> F::Output {
    let mut owner = Owner::default();
    let mut future = pin!(Some(future));
    let output = poll_fn(|cx| {
        owner.enter(|| {
            let polled = future.as_mut().as_pin_mut().expect("not done").poll(cx);
            if polled.is_ready() {
                future.set(None);
            }
            polled
        })
    })
    .await;
    owner.settled().await;
    output
}

/// Keeps an owner waiting.
#[derive(Debug)]
pub(crate) struct Hold(Option<Tally>);

impl Hold {
    /// A hold on the owner that is being polled or dropped on this thread, if there is one.
    pub(crate) fn current() -> Option<Self> {
        FRAME.with(|frame| {
            let Frame::Owned(tally) = frame.replace(Frame::Unowned) else {
                return None;
            };
            let tally = tally.unwrap_or_default();
            let hold = Self::on(&tally);
            frame.set(Frame::Owned(Some(tally)));
            Some(hold)
        })
    }

    fn on(tally: &Tally) -> Self {
        tally.lock().holds += 1;
        Self(Some(tally.clone()))
    }

    fn tally(&self) -> &Tally {
        self.0.as_ref().expect("taken only on drop")
    }
}

impl Clone for Hold {
    fn clone(&self) -> Self {
        Self::on(self.tally())
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        let mut next = self.0.take();
        while let Some(tally) = next {
            let mut count = tally.lock();
            count.holds -= 1;
            if count.holds > 0 {
                return;
            }
            next = count.heir.take().and_then(|mut heir| heir.0.take());
            let waiter = count.waiter.take();
            drop(count);
            wake(waiter);
        }
    }
}
