//! A timeout's deadline, lent to work that may well outlive the timeout.
//!
//! `timeout(d, stream.next())` bounds one wait, not the items that the stream starts meanwhile. They
//! get its deadline through a link, which goes back to the enclosing deadline when the timeout ends.

use std::cell::RefCell;
use std::mem::{self, ManuallyDrop};

use tokio::time::Instant;

use super::current::{read, swapped};
use super::{Bounds, Context, Link};
use crate::clock::earliest;
use crate::sync::per_thread;

per_thread! {
    /// The deadline of the timeout being polled that ends first, and the link that it has lent.
    static LENDER: ManuallyDrop<RefCell<(Option<Instant>, Option<Link>)>> =
        ManuallyDrop::new(RefCell::new((None, None)));
}

#[derive(Default)]
pub(crate) struct Lease {
    link: Option<Link>,
    outer: Option<Instant>,
}

impl Lease {
    /// Runs `f` with the deadline shortened to `deadline`.
    #[inline]
    pub(crate) fn enter<R>(&mut self, deadline: Option<Instant>, f: impl FnOnce() -> R) -> R {
        struct Restore<'a>(&'a mut Option<Link>, (Option<Instant>, Option<Link>));
        impl Drop for Restore<'_> {
            #[inline]
            fn drop(&mut self) {
                (_, *self.0) = LENDER.with(|lender| lender.replace(mem::take(&mut self.1)));
            }
        }
        self.outer = read(|ambient| ambient.bounds.deadline);
        let mut deadline = earliest(deadline, self.outer);
        if deadline == self.outer {
            return f();
        }
        let outer = LENDER.with(|lender| lender.replace((deadline, self.link.take())));
        let _restore = Restore(&mut self.link, outer);
        swapped(|ambient| &mut ambient.bounds.deadline, &mut deadline, f)
    }
}

impl Drop for Lease {
    #[inline]
    fn drop(&mut self) {
        if let Some(link) = &self.link {
            link.set_deadline(self.outer);
        }
    }
}

impl Context {
    /// The current context, with the nearest timeout's deadline only while that timeout lasts.
    #[inline]
    pub(crate) fn leased() -> Self {
        Self::unless_unused(|| Self::capture(Bounds::current().map(lend)))
    }
}

fn lend(mut bounds: Bounds) -> Bounds {
    LENDER.with(|lender| {
        let (deadline, link) = &mut *lender.borrow_mut();
        if deadline.is_none() || *deadline != bounds.deadline {
            return bounds;
        }
        let signal = bounds.signal.take();
        let link = link.get_or_insert_with(|| bounds.link().expect("it has a deadline"));
        let mut lent = Bounds::behind(link.clone());
        lent.signal = signal;
        lent
    })
}
