//! The consumer's hold on the lanes of a concurrent map.
//!
//! 1. There are at most `limit` lanes, and each runs one item at a time.
//! 2. A lane with nothing to do lingers for a turn, and then leaves its place for a new one.
//!    While items come at a brisk pace it stays instead, until it is woken.

use std::mem;
use std::task::{Context as PollContext, Poll, Waker};

use tokio::runtime::Handle;

use super::lane::Lane;
use super::lane_board::{Board, Item, Rouse, Shared};
use crate::context::{Context, Owner};
use crate::sync::register;
use crate::task::{Recruiter, Task, expose_last_spawn, spawn};

/// Dropping it cancels the lanes.
pub(super) struct Lanes<Tag, T, R> {
    tasks: Vec<Task<()>>,
    recruiter: Option<Task<()>>,
    board: Shared<Tag, T, R>,
    /// Items for the next `send`.
    outbox: Vec<Item<Tag, T>>,
    /// Items that were pushed, and whose results have not been received.
    in_flight: usize,
    results: Vec<(Tag, R)>,
    to_rouse: Vec<Rouse>,
    dismissed: Owner,
    keeps_idle_lanes: bool,
}

impl<Tag, T, R> Lanes<Tag, T, R> {
    pub(super) fn new() -> Self {
        Self {
            tasks: Vec::new(),
            recruiter: None,
            board: Board::new(),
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
        let failure = board.take_failure();
        let consumer = consumer.filter(|_| self.results.is_empty());
        let _stale = consumer.map(|consumer| register(&mut board.consumer, consumer));
        drop(board);
        if let Some(panic) = failure {
            self.tasks.clear();
            self.recruiter = None;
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
        let lanes = self.tasks.len().max(self.in_flight.min(limit));
        let mut board = self.board.lock_busy();
        let needs_recruiter = board.call_lanes(self.outbox.len(), lanes, &mut self.to_rouse);
        board.is_complete = is_last;
        board.todo.extend(self.outbox.drain(..));
        drop(board);

        if needs_recruiter {
            self.start_recruiter();
        }
        let start = |lane| {
            spawn(
                Lane::new(self.board.clone(), lane, f.clone()),
                Context::NONE,
            )
        };
        for rouse in self.to_rouse.drain(..) {
            match rouse {
                Rouse::Wake(waker) => waker.wake(),
                Rouse::Restart(lane) => self.dismissed.enter(|| self.tasks[lane] = start(lane)),
            }
        }
        self.tasks.extend((self.tasks.len()..lanes).map(start));
    }

    fn start_recruiter(&mut self)
    where
        Tag: Send + 'static,
        T: Send + 'static,
        R: Send + 'static,
    {
        let (board, mut hired) = (self.board.clone(), Vec::new());
        let recruiter = Recruiter::new(move |quota| {
            let is_on_duty = board.lock_busy().hire(quota, &mut hired);
            hired.drain(..).for_each(Waker::wake);
            is_on_duty
        });
        let task = spawn(recruiter, Context::NONE);
        self.dismissed.enter(|| self.recruiter = Some(task));
        expose_last_spawn(&Handle::current());
    }

    #[inline]
    pub(super) fn keep_idle_lanes(&mut self, keeps: bool) {
        if mem::replace(&mut self.keeps_idle_lanes, keeps) != keeps {
            let leaving = self.board.lock().keep_idle_lanes(keeps);
            leaving.into_iter().for_each(Waker::wake);
        }
    }

    pub(super) fn len(&self) -> usize {
        self.tasks.len()
    }

    /// Cancels the lanes once the last item has ended.
    pub(super) fn dismiss(&mut self) {
        self.dismissed.enter(|| {
            self.tasks.clear();
            self.recruiter = None;
        });
    }

    /// Ready when the dismissed lanes have been dropped, and their clones of `f` with them.
    pub(super) fn poll_gone(&mut self, cx: &mut PollContext<'_>) -> Poll<()> {
        self.dismissed.poll_settled(cx)
    }
}
