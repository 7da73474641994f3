//! What the consumer of a concurrent map shares with its lanes: items, results, and who is free.
//!
//! 1. While an item waits here, every lane is busy, has been woken, or is on call.
//! 2. While a lane is on call, a recruiter is on duty to wake it.
//! 3. Only a busy lane takes an item, so that no wake is spent on one that has work.

use std::collections::VecDeque;
use std::mem;
use std::sync::Arc;
use std::task::Waker;

use crate::context::Context;
use crate::error::Panic;
use crate::sync::Mutex;
use crate::task::{BURST, Quota};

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
    /// There is an item for it, unless a busy lane gets to that first.
    OnCall,
    /// It has left, and is still listed as idle.
    Gone,
}

/// What a lane does when it has no item.
pub(super) enum Next<Tag, T> {
    Run(Item<Tag, T>),
    /// Wait to be woken.
    Stay,
    /// Ask again once the thread has run out of other work.
    Linger,
    Leave,
}

/// What it takes to get a lane going.
pub(super) enum Rouse {
    Wake(Waker),
    Restart(usize),
}

pub(super) type Shared<Tag, T, R> = Arc<Mutex<Board<Tag, T, R>>>;

pub(super) struct Board<Tag, T, R> {
    pub(super) todo: VecDeque<Item<Tag, T>>,
    pub(super) done: Vec<(Tag, R)>,
    pub(super) consumer: Option<Waker>,
    pub(super) panic: Option<Panic>,
    /// No more items will come, so a lane with nothing to do can end.
    pub(super) is_complete: bool,
    has_lost_a_lane: bool,
    keeps_idle_lanes: bool,
    is_recruiting: bool,
    /// Items taken since the recruiter's last turn.
    taken: usize,
    /// By lane.
    duties: Vec<Duty>,
    idle: Vec<(usize, Waker)>,
    on_call: Vec<(usize, Waker)>,
}

impl<Tag, T, R> Board<Tag, T, R> {
    pub(super) fn new() -> Shared<Tag, T, R> {
        Arc::new(Mutex::new(Self {
            todo: VecDeque::new(),
            done: Vec::new(),
            consumer: None,
            panic: None,
            is_complete: false,
            has_lost_a_lane: false,
            keeps_idle_lanes: false,
            is_recruiting: false,
            taken: 0,
            duties: Vec::new(),
            idle: Vec::new(),
            on_call: Vec::new(),
        }))
    }

    /// Takes the panic that the consumer has to resume.
    #[inline]
    pub(super) fn take_failure(&mut self) -> Option<Panic> {
        let cause = "a mapped item was dropped because its runtime shut down";
        let loss = || self.has_lost_a_lane.then(|| Panic::new(Box::new(cause)));
        self.panic.take().or_else(loss)
    }

    /// Calls on an idle lane for each of `items` new items, and counts `lanes` in all.
    ///
    /// True if a recruiter has to be started.
    #[inline]
    pub(super) fn call_lanes(&mut self, items: usize, lanes: usize, out: &mut Vec<Rouse>) -> bool {
        let mut busy = self.busy();
        let first = self.idle.len().saturating_sub(items);
        for (lane, waker) in self.idle.drain(first..).rev() {
            let duty = &mut self.duties[lane];
            if *duty == Duty::Idle && busy >= BURST && self.keeps_idle_lanes {
                *duty = Duty::OnCall;
                self.on_call.push((lane, waker));
                continue;
            }
            busy += 1;
            out.push(match mem::replace(duty, Duty::Busy) {
                Duty::Gone => Rouse::Restart(lane),
                _ => Rouse::Wake(waker),
            });
        }
        self.duties.resize(lanes, Duty::Busy);
        !self.on_call.is_empty() && !mem::replace(&mut self.is_recruiting, true)
    }

    /// The recruiter's turn: lists the lanes to wake. False if that ends its duty.
    pub(super) fn hire(&mut self, quota: Quota, hired: &mut Vec<Waker>) -> bool {
        let hires = quota.hires(mem::take(&mut self.taken), self.busy());
        let hires = if self.keeps_idle_lanes {
            hires.min(self.todo.len())
        } else {
            usize::MAX
        };
        let first = self.on_call.len().saturating_sub(hires);
        for (lane, waker) in self.on_call.drain(first..) {
            self.duties[lane] = Duty::Busy;
            hired.push(waker);
        }
        if hires == self.todo.len() || self.todo.is_empty() {
            for (lane, waker) in self.on_call.drain(..) {
                self.duties[lane] = Duty::Idle;
                self.idle.push((lane, waker));
            }
        }
        self.is_recruiting = !self.on_call.is_empty();
        self.is_recruiting
    }

    /// Says whether idle lanes stay, and gives those that have to be woken to leave.
    pub(super) fn keep_idle_lanes(&mut self, keeps: bool) -> Vec<Waker> {
        self.keeps_idle_lanes = keeps;
        let leaving = self.idle.iter().filter(|_| !keeps);
        leaving.map(|(_, waker)| waker.clone()).collect()
    }

    /// Gives a lane that has no item its next, or says how it is to wait.
    #[inline]
    pub(super) fn next_for(&mut self, lane: usize, waker: &Waker) -> Next<Tag, T> {
        let duty = &mut self.duties[lane];
        if *duty == Duty::Busy {
            if let Some(item) = self.todo.pop_front() {
                self.taken += 1;
                return Next::Run(item);
            }
            if self.is_complete {
                return Next::Leave;
            }
            *duty = Duty::Idle;
            self.idle.push((lane, waker.clone()));
            return if self.keeps_idle_lanes {
                Next::Stay
            } else {
                Next::Linger
            };
        }
        if *duty == Duty::OnCall || self.keeps_idle_lanes {
            return Next::Stay;
        }
        *duty = Duty::Gone;
        Next::Leave
    }

    /// Notes that a lane was dropped before it was told to leave.
    pub(super) fn lose(&mut self, lane: usize) {
        match &mut self.duties[lane] {
            Duty::Busy | Duty::OnCall => self.has_lost_a_lane = true,
            duty => *duty = Duty::Gone,
        }
    }

    fn busy(&self) -> usize {
        self.duties.len() - self.idle.len() - self.on_call.len()
    }
}

impl<Tag, T, R> Drop for Board<Tag, T, R> {
    fn drop(&mut self) {
        // The stream was dropped before it saw this.
        if let Some(panic) = &self.panic {
            panic.log();
        }
    }
}
