//! The workers behind the concurrent maps: each lane is one task that runs item after item.
//!
//! 1. There are at most `limit` lanes, and each runs one item at a time.
//! 2. While an item waits on the board, every lane is busy or has been woken.
//! 3. A lane with nothing to do lingers for a turn, and then leaves its place for a new one.
//!    While items come at a brisk pace it stays instead, until it is woken.
//! 4. A lane that panics, or is dropped by its runtime while it is busy, leaves a failure for the consumer.

use std::collections::VecDeque;
use std::mem;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context as PollContext, Poll, Waker, ready};

use pin_project_lite::pin_project;

use crate::context::{Context, Owner};
use crate::error::Panic;
use crate::sync::{Mutex, register, wake};
use crate::task::{Task, spawn};

/// An input for `f`. Its tag comes back with the result.
#[derive(Debug)]
pub struct Item<Tag, T> {
    pub(super) tag: Tag,
    pub(super) input: T,
    pub(super) context: Context,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Duty {
    Busy,
    Idle,
    /// It has left, and is still listed as idle.
    Gone,
}

struct Board<Tag, T, R> {
    todo: VecDeque<Item<Tag, T>>,
    done: Vec<(Tag, R)>,
    idle: Vec<(usize, Waker)>,
    /// By lane. One that is listed as idle takes no item, so that no wake is spent on a busy lane.
    duties: Vec<Duty>,
    consumer: Option<Waker>,
    panic: Option<Panic>,
    has_lost_a_lane: bool,
    /// No more items will come, so a lane with nothing to do can end.
    is_complete: bool,
    keeps_idle_lanes: bool,
}

type Shared<Tag, T, R> = Arc<Mutex<Board<Tag, T, R>>>;

/// The consumer's side. Dropping it cancels the lanes.
pub(super) struct Lanes<Tag, T, R> {
    tasks: Vec<Task<()>>,
    board: Shared<Tag, T, R>,
    /// Items for the next `send`.
    outbox: Vec<Item<Tag, T>>,
    /// Items that were pushed, and whose results have not been received.
    in_flight: usize,
    results: Vec<(Tag, R)>,
    to_rouse: Vec<(usize, Waker, Duty)>,
    dismissed: Owner,
    keeps_idle_lanes: bool,
}

impl<Tag, T, R> Lanes<Tag, T, R> {
    pub(super) fn new() -> Self {
        let board = Board {
            todo: VecDeque::new(),
            done: Vec::new(),
            idle: Vec::new(),
            consumer: None,
            duties: Vec::new(),
            panic: None,
            has_lost_a_lane: false,
            is_complete: false,
            keeps_idle_lanes: false,
        };
        Self {
            tasks: Vec::new(),
            board: Arc::new(Mutex::new(board)),
            outbox: Vec::new(),
            in_flight: 0,
            results: Vec::new(),
            to_rouse: Vec::new(),
            dismissed: Owner::default(),
            keeps_idle_lanes: false,
        }
    }

    #[inline]
    pub(super) fn in_flight(&self) -> usize {
        self.in_flight
    }

    #[inline]
    pub(super) fn push(&mut self, item: Item<Tag, T>) {
        self.outbox.push(item);
        self.in_flight += 1;
    }

    /// Takes the results that have come in. If there are none, the next one wakes `consumer`.
    ///
    /// # Panics
    ///
    /// Resumes the panic of an item.
    pub(super) fn receive(&mut self, consumer: Option<&Waker>) -> std::vec::Drain<'_, (Tag, R)> {
        let mut board = self.board.lock_busy();
        mem::swap(&mut board.done, &mut self.results);
        let failure = board.panic.take().or_else(|| {
            let cause = "a mapped item was dropped because its runtime shut down";
            board.has_lost_a_lane.then(|| Panic::new(Box::new(cause)))
        });
        let consumer = consumer.filter(|_| self.results.is_empty());
        let _stale = consumer.map(|consumer| register(&mut board.consumer, consumer));
        drop(board);
        if let Some(panic) = failure {
            self.tasks.clear();
            panic.resume();
        }
        self.in_flight -= self.results.len();
        self.results.drain(..)
    }

    /// Gives the pushed items to the lanes, and starts the lanes that they need.
    pub(super) fn send<F, Fut>(&mut self, f: &F, limit: usize, is_last: bool)
    where
        F: FnOnce(T) -> Fut + Clone + Send + 'static,
        Fut: Future<Output = R> + Send + 'static,
        Tag: Send + 'static,
        T: Send + 'static,
        R: Send + 'static,
    {
        if self.outbox.is_empty() {
            return;
        }
        let mut board = self.board.lock_busy();
        let Board { idle, duties, .. } = &mut *board;
        for (lane, waker) in idle.drain(idle.len().saturating_sub(self.outbox.len())..) {
            (self.to_rouse).push((lane, waker, mem::replace(&mut duties[lane], Duty::Busy)));
        }
        let lanes = self.tasks.len().max(self.in_flight.min(limit));
        duties.resize(lanes, Duty::Busy);
        board.is_complete = is_last;
        board.todo.extend(self.outbox.drain(..));
        drop(board);

        let start = |index| {
            let lane = Lane {
                board: self.board.clone(),
                index,
                f: f.clone(),
                next: None,
                future: None,
                tag: None,
                context: Context::NONE,
                is_dismissed: false,
            };
            spawn(lane, Context::NONE)
        };
        for (lane, waker, was) in self.to_rouse.drain(..) {
            match was {
                Duty::Gone => self.dismissed.enter(|| self.tasks[lane] = start(lane)),
                _ => waker.wake(),
            }
        }
        self.tasks.extend((self.tasks.len()..lanes).map(start));
    }

    #[inline]
    pub(super) fn keep_idle_lanes(&mut self, keeps: bool) {
        if mem::replace(&mut self.keeps_idle_lanes, keeps) == keeps {
            return;
        }
        let mut board = self.board.lock();
        board.keeps_idle_lanes = keeps;
        let leaving = board.idle.iter().filter(|_| !keeps);
        let leaving: Vec<_> = leaving.map(|(_, waker)| waker.clone()).collect();
        drop(board);
        leaving.into_iter().for_each(Waker::wake);
    }

    pub(super) fn len(&self) -> usize {
        self.tasks.len()
    }

    /// Cancels the lanes once the last item has ended.
    pub(super) fn dismiss(&mut self) {
        self.dismissed.enter(|| self.tasks.clear());
    }

    /// Ready when the dismissed lanes have been dropped, and their clones of `f` with them.
    pub(super) fn poll_gone(&mut self, cx: &mut PollContext<'_>) -> Poll<()> {
        self.dismissed.poll_settled(cx)
    }
}

pin_project! {
    #[project = Parts]
    struct Lane<Tag, T, R, F, Fut> {
        board: Shared<Tag, T, R>,
        index: usize,
        f: F,
        // Taken from the board, and started at the next poll.
        next: Option<Item<Tag, T>>,
        #[pin]
        future: Option<Fut>,
        tag: Option<Tag>,
        context: Context,
        is_dismissed: bool,
    }

    impl<Tag, T, R, F, Fut> PinnedDrop for Lane<Tag, T, R, F, Fut> {
        fn drop(this: Pin<&mut Self>) {
            if this.is_dismissed {
                return;
            }
            let mut this = this.project();
            let mut board = this.board.lock();
            match &mut board.duties[*this.index] {
                Duty::Busy => board.has_lost_a_lane = true,
                duty => *duty = Duty::Gone,
            }
            let consumer = board.consumer.take();
            drop(board);
            wake(consumer);
            this.context.enter(|| this.future.set(None));
        }
    }
}

impl<Tag, T, R, F, Fut> Future for Lane<Tag, T, R, F, Fut>
where
    F: FnOnce(T) -> Fut + Clone,
    Fut: Future<Output = R>,
{
    type Output = ();

    fn poll(self: Pin<&mut Self>, cx: &mut PollContext<'_>) -> Poll<()> {
        let mut this = self.project();
        let panic = match Panic::catch(|| this.run(cx)) {
            Ok(polled) => return polled,
            Err(panic) => panic,
        };
        let mut board = this.board.lock();
        if board.panic.is_none() {
            board.panic = Some(panic);
        } else {
            drop(board);
            panic.log();
        }
        Poll::Ready(())
    }
}

impl<Tag, T, R, F, Fut> Parts<'_, Tag, T, R, F, Fut>
where
    F: FnOnce(T) -> Fut + Clone,
    Fut: Future<Output = R>,
{
    /// Yields between items as a worker does between jobs, and for the same reasons.
    #[inline]
    fn run(&mut self, cx: &mut PollContext<'_>) -> Poll<()> {
        loop {
            let has_started_one = self.start_next();
            let result = ready!(self.poll_item(cx));

            let mut board = self.board.lock_busy();
            let consumer = result.and_then(|result| {
                board.done.push(result);
                board.consumer.take()
            });
            if board.duties[*self.index] == Duty::Busy {
                *self.next = board.todo.pop_front();
                *self.is_dismissed = self.next.is_none() && board.is_complete;
                if self.next.is_none() && !board.is_complete {
                    board.duties[*self.index] = Duty::Idle;
                    board.idle.push((*self.index, cx.waker().clone()));
                }
            } else if !board.keeps_idle_lanes {
                (board.duties[*self.index], *self.is_dismissed) = (Duty::Gone, true);
            }
            let stays = board.keeps_idle_lanes;
            drop(board);

            let must_yield = has_started_one || consumer.is_some();
            wake(consumer);
            if *self.is_dismissed {
                return Poll::Ready(());
            }
            if self.next.is_none() {
                return if stays {
                    Poll::Pending
                } else {
                    pin!(tokio::task::yield_now()).poll(cx)
                };
            }
            if must_yield {
                cx.waker().wake_by_ref();
                return Poll::Pending;
            }
        }
    }

    #[inline]
    fn start_next(&mut self) -> bool {
        let Some(item) = self.next.take() else {
            return false;
        };
        (*self.tag, *self.context) = (Some(item.tag), item.context);
        let future = self.context.enter(|| self.f.clone()(item.input));
        self.future.set(Some(future));
        true
    }

    /// Ready with `None` if there is no item.
    #[inline]
    fn poll_item(&mut self, cx: &mut PollContext<'_>) -> Poll<Option<(Tag, R)>> {
        let result = ready!(self.context.enter(|| {
            let Some(future) = self.future.as_mut().as_pin_mut() else {
                return Poll::Ready(None);
            };
            let result = ready!(future.poll(cx));
            self.future.set(None);
            Poll::Ready(Some(result))
        }));
        *self.context = Context::NONE;
        Poll::Ready(self.tag.take().zip(result))
    }
}

impl<Tag, T, R> Drop for Board<Tag, T, R> {
    fn drop(&mut self) {
        // The stream was dropped before it saw this.
        self.panic.iter().for_each(Panic::log);
    }
}
