//! The one set of futures that run inside their owner's task, each woken on its own.
//!
//! 1. A slot's memory and waker are reused, so a warm set allocates nothing.
//! 2. Woken slots are polled in rounds, so none is starved, and an idle slot costs nothing.
//! 3. A turn, which is one poll of the owner, polls a fixed number of slots at most.
//!    [`Slots::park`] then yields to Tokio, so the turns of nested sets do not multiply.
//! 4. A slot may be reported as woken when it is vacant or has nothing to do.

mod wakers;

use std::collections::VecDeque;
use std::task::{Context, Poll, Waker};

use smallvec::SmallVec;
use tokio::task::coop;

use crate::budget::yield_now;
use crate::watch::probe;
use wakers::{PAGE, Wakers};

/// The task yields after this many polls, where a start counts as one more. Futures that do I/O
/// use up Tokio's budget far sooner.
const POLLS_IN_A_TURN: u32 = 4096;

pub(crate) struct Slots<T> {
    entries: Vec<T>,
    vacant: SmallVec<[u32; 4]>,
    wakers: Wakers,
    /// The slots of the first page that are to be polled, a bit each.
    first_due: u64,
    /// The same for the other pages.
    other_due: Vec<u64>,
    /// The pages that have slots due, in the order they became so.
    due_pages: DuePages,
    /// The page that is being worked through, and what is left of it.
    round: (usize, u64),
    polls_left: u32,
    /// Whether this turn is to tell the watchdog what all the slots wait for.
    is_answering: bool,
    /// Kept here and not on the stack, so that other polls pay one test for it.
    part: Option<probe::Part>,
}

/// A queue that allocates only once it holds more than one page.
#[derive(Default)]
struct DuePages {
    front: Option<usize>,
    rest: VecDeque<usize>,
}

impl<T> Slots<T> {
    #[inline]
    pub(crate) fn with_capacity(capacity: usize) -> Self {
        Self {
            entries: Vec::with_capacity(capacity),
            vacant: SmallVec::new(),
            wakers: Wakers::new(),
            first_due: 0,
            other_due: Vec::new(),
            due_pages: DuePages::default(),
            round: (0, 0),
            polls_left: 0,
            is_answering: false,
            part: None,
        }
    }

    /// The slots in use.
    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.entries.len() - self.vacant.len()
    }

    /// Takes a slot into use. A vacated one still holds its entry, and a new one gets `make()`.
    #[inline]
    pub(crate) fn claim(&mut self, make: impl FnOnce() -> T) -> usize {
        self.polls_left = self.polls_left.saturating_sub(1);
        self.vacant
            .pop()
            .map(|index| index as usize)
            .unwrap_or_else(|| {
                let index = self.entries.len();
                self.entries.push(make());
                self.wakers.cover(index);
                if index >= PAGE && index.is_multiple_of(PAGE) {
                    self.other_due.push(0);
                }
                index
            })
    }

    #[inline]
    pub(crate) fn vacate(&mut self, index: usize) {
        self.vacant.push(index as u32);
    }

    #[inline]
    pub(crate) fn entry(&mut self, index: usize) -> &mut T {
        &mut self.entries[index]
    }

    #[inline]
    pub(crate) fn entry_and_waker(&mut self, index: usize) -> (&mut T, &Waker) {
        (&mut self.entries[index], self.wakers.get(index))
    }

    /// Whether the slot is known to have been woken.
    #[inline]
    pub(crate) fn is_due(&mut self, index: usize) -> bool {
        *self.due(index / PAGE) & (1 << (index % PAGE)) != 0
    }

    pub(crate) fn entries(&mut self) -> &mut [T] {
        &mut self.entries
    }

    pub(crate) fn waker(&self, index: usize) -> &Waker {
        self.wakers.get(index)
    }

    /// Starts a turn of the owner's task.
    #[inline]
    pub(crate) fn begin_turn(&mut self) {
        self.polls_left = POLLS_IN_A_TURN;
        self.is_answering = probe::is_answering();
        if self.is_answering {
            self.polls_left = self.polls_left.saturating_add(self.entries.len() as u32);
            (0..self.entries.len()).for_each(|index| self.mark(index));
        }
        if self.wakers.have_news() {
            self.collect();
        }
    }

    /// Whether this turn may go on.
    #[inline]
    pub(crate) fn has_polls_left(&self) -> bool {
        self.polls_left > 0
    }

    /// Calls `f` with the entry and its own waker.
    #[inline(always)]
    pub(crate) fn poll<R>(
        &mut self,
        index: usize,
        f: impl FnOnce(&mut T, &mut Context<'_>) -> Poll<R>,
    ) -> Poll<R> {
        if self.is_answering {
            self.begin_part(index);
        }
        let entry = &mut self.entries[index];
        let (polled, woken) = self.wakers.watch(index, |cx| f(entry, cx));
        if self.is_answering {
            self.end_part(index, polled.is_pending());
        }
        self.polls_left = self.polls_left.saturating_sub(1);
        if woken != 0 {
            self.mark_page(index / PAGE, woken);
        } else if polled.is_pending() && !coop::has_budget_remaining() {
            // Tokio would turn every further poll away.
            self.polls_left = 0;
        }
        polled
    }

    /// The first poll of a future that is mostly ready at once. If it is not, it is polled again as
    /// others are, so this poll need not watch its waker.
    #[inline(always)]
    pub(crate) fn poll_first<R>(
        &mut self,
        index: usize,
        f: impl FnOnce(&mut Context<'_>) -> Poll<R>,
    ) -> Poll<R> {
        self.polls_left = self.polls_left.saturating_sub(1);
        let polled = f(&mut Context::from_waker(self.wakers.get(index)));
        if polled.is_pending() {
            self.mark(index);
        }
        polled
    }

    #[cold]
    #[inline(never)]
    fn begin_part(&mut self, index: usize) {
        self.part = probe::Part::begin(self.wakers.get_mut(index));
    }

    #[cold]
    #[inline(never)]
    fn end_part(&mut self, index: usize, is_pending: bool) {
        if let Some(part) = self.part.take() {
            part.end(self.wakers.get_mut(index), is_pending);
        }
    }

    /// Has the slot polled, as a wake would.
    #[inline]
    pub(crate) fn mark(&mut self, index: usize) {
        self.mark_page(index / PAGE, 1 << (index % PAGE));
    }

    /// The next slot to poll, until there is none or the turn is over.
    #[inline]
    pub(crate) fn next_woken(&mut self) -> Option<usize> {
        if self.polls_left == 0 || (self.round.1 == 0 && !self.next_round()) {
            return None;
        }
        let (page, slots) = &mut self.round;
        let bit = slots.trailing_zeros() as usize;
        *slots &= *slots - 1;
        Some(*page * PAGE + bit)
    }

    /// Ends the turn. The task is woken when any slot is, or at once if the turn was cut short.
    pub(crate) fn park(&mut self, cx: &mut Context<'_>) {
        let is_due = self.round.1 != 0 || self.due_pages.front.is_some();
        if self.polls_left == 0 {
            _ = yield_now::<()>(cx);
        } else if is_due || !probe::with_real_waker(cx, |cx| self.wakers.register(cx.waker())) {
            cx.waker().wake_by_ref();
        }
    }

    #[inline]
    fn due(&mut self, page: usize) -> &mut u64 {
        match page {
            0 => &mut self.first_due,
            _ => &mut self.other_due[page - 1],
        }
    }

    #[inline]
    fn mark_page(&mut self, page: usize, slots: u64) {
        let due = self.due(page);
        let was_due = std::mem::replace(due, *due | slots);
        if was_due == 0 {
            match self.due_pages.front {
                None => self.due_pages.front = Some(page),
                Some(_) => self.due_pages.rest.push_back(page),
            }
        }
    }

    fn next_round(&mut self) -> bool {
        if self.wakers.have_news() {
            self.collect();
        }
        while let Some(page) = self.due_pages.front {
            self.due_pages.front = self.due_pages.rest.pop_front();
            // Wakers outlive their set, so a stale wake can name a slot that does not exist.
            let existing = (self.entries.len() - page * PAGE).min(PAGE) as u32;
            let mask = u64::MAX.unbounded_shr(u64::BITS - existing);
            self.round = (page, std::mem::take(self.due(page)) & mask);
            if self.round.1 != 0 {
                return true;
            }
        }
        false
    }

    fn collect(&mut self) {
        self.wakers.take_news();
        while let Some((page, slots)) = self.wakers.next_news() {
            if page <= self.other_due.len() {
                self.mark_page(page, slots);
            }
        }
    }
}
