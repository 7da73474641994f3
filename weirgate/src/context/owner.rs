//! Waiting for cancelled work to be dropped.
//!
//! Dropping a task only asks its worker to drop it. The worker is given a [`Hold`] on the
//! [`Owner`] that is being polled or dropped on this thread, and the owner waits for its holds.
//!
//! 1. An owner allocates nothing until work is cancelled beneath it.
//! 2. An owner that cannot wait names heirs, and holds them until its own holds are gone.
//! 3. Heirs form no cycle, so work that cancels itself or its ancestors still ends.

use std::cell::Cell;
use std::collections::HashSet;
use std::future::poll_fn;
use std::mem::ManuallyDrop;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use crate::sync::{Mutex, per_thread, register, wake};

type Tally = Arc<Mutex<Count>>;

#[derive(Debug, Default)]
struct Count {
    holds: usize,
    waiter: Option<Waker>,
    heirs: Vec<Hold>,
    /// Only an owner that is someone's heir can be on a cycle.
    is_heir: bool,
}

/// The owner that is being polled or dropped on a thread.
struct Frame {
    is_owned: Cell<bool>,
    tally: Cell<Option<Tally>>,
}

per_thread! {
    // Empty whenever a thread ends, so it needs no destructor.
    static FRAME: ManuallyDrop<Frame> = ManuallyDrop::new(Frame {
        is_owned: Cell::new(false),
        tally: Cell::new(None),
    });
}

#[derive(Debug, Default)]
pub(crate) struct Owner {
    tally: Option<Tally>,
}

impl Owner {
    /// Runs a poll or a drop, and counts the work that it cancels.
    #[inline]
    pub(crate) fn enter<R>(&mut self, f: impl FnOnce() -> R) -> R {
        /// Holds the outer owner's frame, and puts it back.
        struct Outer<'a>(bool, &'a mut Option<Tally>);
        impl Outer<'_> {
            #[inline(always)]
            fn swap(&mut self) {
                FRAME.with(|frame| {
                    self.0 = frame.is_owned.replace(self.0);
                    frame.tally.swap(Cell::from_mut(self.1));
                });
            }
        }
        impl Drop for Outer<'_> {
            #[inline(always)]
            fn drop(&mut self) {
                self.swap();
            }
        }
        let mut outer = Outer(true, &mut self.tally);
        outer.swap();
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
        if count.holds == 0 {
            return true;
        }
        count.heirs.push(link);
        drop(count);

        // Linking before looking lets the last of several racing owners see their cycle.
        heir.tally().lock().is_heir = true;
        let could_be_on_cycle = tally.lock().is_heir;
        if !(could_be_on_cycle && heir.leads_to(tally)) {
            return true;
        }
        let mut count = tally.lock();
        let link = count
            .heirs
            .iter()
            .rposition(|link| link.is_on(heir.tally()));
        let _link = link.map(|index| count.heirs.remove(index));
        drop(count);
        false
    }

    /// Makes the owner that is being polled or dropped on this thread wait as this one does.
    #[inline]
    pub(crate) fn bequeath_to_current(&mut self) {
        if self.tally.is_some()
            && let Some(heir) = Hold::current()
        {
            self.bequeath(&heir);
        }
    }
}

impl Drop for Owner {
    #[inline]
    fn drop(&mut self) {
        self.bequeath_to_current();
    }
}

/// Keeps an owner waiting.
#[derive(Debug)]
pub(crate) struct Hold(Option<Tally>);

impl Hold {
    /// A hold on the owner that is being polled or dropped on this thread, if there is one.
    pub(crate) fn current() -> Option<Self> {
        FRAME.with(|frame| {
            if !frame.is_owned.get() {
                return None;
            }
            let tally = frame.tally.take().unwrap_or_default();
            let hold = Self::on(&tally);
            frame.tally.set(Some(tally));
            Some(hold)
        })
    }

    /// Runs a drop, and has the held owner count the work that it cancels.
    pub(crate) fn enter<R>(&self, f: impl FnOnce() -> R) -> R {
        let tally = self.0.clone();
        let mut stand_in = Owner { tally };
        let result = stand_in.enter(f);
        stand_in.tally = None;
        result
    }

    fn on(tally: &Tally) -> Self {
        tally.lock().holds += 1;
        Self(Some(tally.clone()))
    }

    fn tally(&self) -> &Tally {
        self.0.as_ref().expect("taken only on drop")
    }

    fn is_on(&self, tally: &Tally) -> bool {
        Arc::ptr_eq(self.tally(), tally)
    }

    /// Whether `target` is the held owner, or one of its heirs at any remove.
    fn leads_to(&self, target: &Tally) -> bool {
        let mut seen = HashSet::new();
        let mut unvisited = vec![self.tally().clone()];
        while let Some(tally) = unvisited.pop() {
            if Arc::ptr_eq(&tally, target) {
                return true;
            }
            if seen.insert(Arc::as_ptr(&tally)) {
                unvisited.extend(tally.lock().heirs.iter().map(|heir| heir.tally().clone()));
            }
        }
        false
    }
}

impl Clone for Hold {
    fn clone(&self) -> Self {
        Self::on(self.tally())
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        // A loop, because a line of heirs is as long as work is nested deep.
        let mut heirs: Vec<Self> = Vec::new();
        let mut next = self.0.take();
        while let Some(tally) = next {
            let mut count = tally.lock();
            count.holds -= 1;
            if count.holds == 0 {
                heirs.append(&mut count.heirs);
                let waiter = count.waiter.take();
                drop(count);
                wake(waiter);
            }
            next = heirs.pop().and_then(|mut heir| heir.0.take());
        }
    }
}
