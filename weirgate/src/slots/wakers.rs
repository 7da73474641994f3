//! A waker for each slot, and the record of which have been woken.
//!
//! 1. A wake sets its slot's bit in a page. The wake that sets a page's first bit lists the page
//!    and wakes the task, so a page with a bit set is always listed, or about to be.
//! 2. A wake from inside the poll of a slot on the same page is noted in a thread-local instead,
//!    with no atomic operation: the owner is running, and reads the note when the poll returns.

use std::cell::Cell;
use std::mem;
use std::sync::Arc;
use std::task::{Context, Wake, Waker};

use crate::sync::{AtomicBool, AtomicU64, Mutex, Ordering, per_thread, register, wake};

/// The slots on a page.
pub(super) const PAGE: usize = u64::BITS as usize;

/// A thread keeps wakers for up to this many pages, about 4 KiB each, between sets.
const MOST_SPARE_PAGES: usize = 32;

#[derive(Default)]
struct Root {
    has_news: AtomicBool,
    state: Mutex<RootState>,
}

#[derive(Default)]
struct RootState {
    woken_pages: Vec<usize>,
    task: Option<Waker>,
}

struct Page {
    woken: AtomicU64,
    index: usize,
    root: Arc<Root>,
}

struct SlotWaker {
    page: Arc<Page>,
    bit: u64,
}

per_thread! {
    /// The address of the page whose slot is being polled.
    static WATCHED: Cell<usize> = Cell::new(0);
}
per_thread! {
    /// The slots of that page that were woken meanwhile. In one thread-local with the address, the
    /// two would be read as one just after being written apart, which stalls the processor.
    static NOTED: Cell<u64> = Cell::new(0);
}
per_thread! {
    /// The wakers of a set that has ended, so that the next one need not make its own.
    static SPARE: Cell<Option<Box<Set>>> = Cell::new(None);
}

impl Wake for SlotWaker {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    #[inline]
    fn wake_by_ref(self: &Arc<Self>) {
        if WATCHED.with(Cell::get) == Arc::as_ptr(&self.page).addr() {
            NOTED.with(|noted| noted.set(noted.get() | self.bit));
        } else {
            self.page.wake(self.bit);
        }
    }
}

impl Page {
    #[inline(never)]
    fn wake(&self, bit: u64) {
        if self.woken.fetch_or(bit, Ordering::AcqRel) != 0 {
            return;
        }
        let mut root = self.root.state.lock();
        root.woken_pages.push(self.index);
        self.root.has_news.store(true, Ordering::Relaxed);
        let task = root.task.take();
        drop(root);
        wake(task);
    }
}

#[derive(Default)]
struct Set {
    root: Arc<Root>,
    pages: Vec<Arc<Page>>,
    /// Each slot's waker, and the address of its page.
    slots: Vec<(Waker, usize)>,
    news: Vec<usize>,
    has_registered: bool,
}

/// `None` only while it is dropped.
pub(super) struct Wakers(Option<Box<Set>>);

impl Wakers {
    #[inline]
    pub(super) fn new() -> Self {
        let spare = SPARE.try_with(Cell::take).ok().flatten();
        Self(Some(spare.unwrap_or_default()))
    }

    #[inline]
    fn set(&self) -> &Set {
        self.0.as_ref().expect("not dropped")
    }

    #[inline]
    fn set_mut(&mut self) -> &mut Set {
        self.0.as_mut().expect("not dropped")
    }

    /// Makes sure that slot `index` has a waker. All slots before it have.
    #[inline]
    pub(super) fn cover(&mut self, index: usize) {
        if index == self.set().slots.len() {
            self.set_mut().grow();
        }
    }

    #[inline]
    pub(super) fn get(&self, index: usize) -> &Waker {
        &self.set().slots[index].0
    }

    pub(super) fn get_mut(&mut self, index: usize) -> &mut Waker {
        &mut self.set_mut().slots[index].0
    }

    /// Calls `f` with the slot's waker, and says which slots of its page `f` woke.
    #[inline(always)]
    pub(super) fn watch<R>(&self, index: usize, f: impl FnOnce(&mut Context<'_>) -> R) -> (R, u64) {
        struct Unwatch(usize, u64);
        impl Drop for Unwatch {
            #[inline]
            fn drop(&mut self) {
                WATCHED.with(|page| page.set(self.0));
                NOTED.with(|noted| noted.set(self.1));
            }
        }
        let (waker, address) = &self.set().slots[index];
        let outer_page = WATCHED.with(|page| page.replace(*address));
        let _outer = Unwatch(outer_page, NOTED.with(Cell::take));
        let result = f(&mut Context::from_waker(waker));
        (result, NOTED.with(Cell::get))
    }

    /// A hint that `take_news` will find something. Only `register` is sure.
    #[inline]
    pub(super) fn have_news(&self) -> bool {
        self.set().root.has_news.load(Ordering::Relaxed)
    }

    /// Takes the list of woken pages, for `next_news` to go through.
    pub(super) fn take_news(&mut self) {
        let set = self.set_mut();
        let mut root = set.root.state.lock();
        set.root.has_news.store(false, Ordering::Relaxed);
        mem::swap(&mut root.woken_pages, &mut set.news);
        drop(root);
        set.news.reverse();
    }

    /// A page and its woken slots.
    pub(super) fn next_news(&mut self) -> Option<(usize, u64)> {
        let set = self.set_mut();
        let page = set.news.pop()?;
        Some((page, set.pages[page].woken.swap(0, Ordering::AcqRel)))
    }

    /// Has the next wake of any slot wake `task`. False if there has been one already.
    pub(super) fn register(&mut self, task: &Waker) -> bool {
        let set = self.set_mut();
        let mut root = set.root.state.lock();
        if !root.woken_pages.is_empty() {
            return false;
        }
        let _stale = register(&mut root.task, task);
        drop(root);
        set.has_registered = true;
        true
    }
}

impl Set {
    fn grow(&mut self) {
        let index = self.slots.len();
        if index.is_multiple_of(PAGE) {
            self.pages.push(Arc::new(Page {
                woken: AtomicU64::new(0),
                index: index / PAGE,
                root: self.root.clone(),
            }));
        }
        let page = self.pages[index / PAGE].clone();
        let address = Arc::as_ptr(&page).addr();
        let bit = 1 << (index % PAGE);
        let waker = Arc::new(SlotWaker { page, bit }).into();
        self.slots.push((waker, address));
    }
}

impl Drop for Wakers {
    fn drop(&mut self) {
        let Some(mut set) = self.0.take() else {
            return;
        };
        if mem::take(&mut set.has_registered) {
            let _task = set.root.state.lock().task.take();
        }
        if (1..=MOST_SPARE_PAGES).contains(&set.pages.len()) {
            _ = SPARE.try_with(|spare| spare.set(Some(set)));
        }
    }
}
