//! Polls a scope's body and forks, and takes the scope to its end.
//!
//! A scope runs until it is complete or stopped, gives its children their grace, if any, drops what
//! is left, and waits for the spawned children to be dropped by their workers.

use std::collections::VecDeque;
use std::mem;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use tokio::time::Instant;

use super::Scope;
use super::fork::Fork;
use super::handle::Shared;
use super::judge::{Ends, Judge, Verdict};
use super::spawn::Batches;
use super::status::Status;
use crate::clock::{self, Timer};
use crate::context::{Bounds, Signal};
use crate::slots::Slots;
use crate::sync::Mutex;

/// Two slots hold no fork. One is woken for the body, and one for news from the handles.
const BODY: usize = 0;
const NEWS: usize = 1;
const RESERVED: usize = 2;

#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Options {
    pub(super) limit: Option<usize>,
    pub(super) timeout: Option<Duration>,
    pub(super) grace: Option<Duration>,
}

/// A scope's body, as the driver sees it.
pub(super) trait Body {
    /// Polls it, unless it is gone. Ready with true if it failed.
    fn poll(&mut self, cx: &mut Context<'_>) -> Poll<bool>;

    fn is_gone(&self) -> bool;

    /// Drops it, and its output unless that is a failure.
    fn drop_now(&mut self);
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    Running,
    InGrace,
    /// All is cancelled, and spawned children are being dropped.
    Closing,
    /// It ran to its end, or has been ended.
    Over,
}

pub(super) struct Driver<'env, E, P> {
    scope: Scope<'env, E, P>,
    slots: Slots<Option<Fork<'env, P, E>>>,
    /// Forks taken from the inbox and not yet polled.
    arrivals: VecDeque<Fork<'env, P, E>>,
    /// The body's, if they differ from its caller's.
    bounds: Option<Bounds>,
    grace: Option<(Duration, Signal)>,
    /// When the current phase ends.
    deadline: Option<Instant>,
    timed_out: bool,
    phase: Phase,
}

impl<'env, E, P> Driver<'env, E, P> {
    pub(super) fn new(options: Options, ends: Ends) -> Self {
        let mut slots = Slots::with_capacity(RESERVED + 6);
        for _ in 0..RESERVED {
            slots.claim(|| None);
        }
        slots.mark(BODY);

        let deadline = options.timeout.and_then(clock::after);
        let (mut bounds, mut grace) = (None, None);
        if deadline.is_some() || options.grace.is_some() {
            let outer = Bounds::current().unwrap_or(Bounds::NONE);
            let own = bounds.insert(outer.shortened(deadline));
            grace = options.grace.map(|grace| (grace, own.add_signal()));
        }

        let inherited = bounds.clone().or_else(Bounds::current);
        let status = Status::new(slots.waker(NEWS).clone(), inherited, options.limit);
        let judge = Arc::new(Judge {
            status: Arc::new(status),
            ends,
            verdict: Mutex::default(),
        });
        Self {
            scope: Scope(Arc::new(Shared {
                judge,
                inbox: Mutex::default(),
                batches: Mutex::new(Batches::new()),
            })),
            slots,
            arrivals: VecDeque::new(),
            bounds,
            grace,
            deadline,
            timed_out: false,
            phase: Phase::Running,
        }
    }

    pub(super) fn handle(&self) -> Scope<'env, E, P> {
        self.scope.clone()
    }

    /// Ready when nothing of the scope is left but what its owner waits for.
    pub(super) fn poll(
        &mut self,
        body: &mut impl Body,
        mut timer: Pin<&mut Timer>,
        cx: &mut Context<'_>,
    ) -> Poll<()> {
        self.slots.begin_turn();
        while self.phase != Phase::Over {
            let is_running = self.phase == Phase::Running;
            if is_running && self.scope.status().is_stopping() {
                self.wind_down(body);
            } else if let Some(slot) = self.slots.next_woken() {
                self.poll_slot(slot, body);
            } else if self.is_through(body) {
                self.close();
            } else if timer.as_mut().poll_until(self.deadline, cx).is_pending() {
                self.slots.park(cx);
                return Poll::Pending;
            } else if is_running {
                self.timed_out = self.scope.status().stop();
            } else {
                self.close();
            }
        }
        Poll::Ready(())
    }

    /// Call once the owner has settled.
    pub(super) fn conclude(&mut self) -> Verdict<P, E> {
        let judge = &self.scope.0.judge;
        if judge.status.is_stopping() {
            judge.status.end();
        } else if judge.ends == Ends::OnError {
            return Verdict::default();
        }
        let verdict = mem::take(&mut *judge.verdict.lock());
        Verdict {
            timed_out: self.timed_out,
            ..verdict
        }
    }

    fn poll_slot(&mut self, slot: usize, body: &mut impl Body) {
        match slot {
            BODY => self.poll_body(body),
            NEWS => self.start_arrivals(),
            _ => self.poll_fork(slot),
        }
    }

    fn poll_body(&mut self, body: &mut impl Body) {
        let judge = &self.scope.0.judge;
        let polled = self.slots.poll(BODY, |_, cx| {
            let polled = judge.guard(|| match &mut self.bounds {
                Some(bounds) => bounds.enter(|| body.poll(cx)),
                None => body.poll(cx),
            });
            polled.unwrap_or(Poll::Ready(false))
        });
        if polled == Poll::Ready(true) {
            judge.status.stop();
        }
    }

    fn start_arrivals(&mut self) {
        if self.arrivals.is_empty() {
            mem::swap(&mut self.arrivals, &mut self.scope.0.inbox.lock());
        } else {
            // The inbox may have filled again meanwhile.
            self.slots.mark(NEWS);
        }
        while self.slots.has_fuel()
            && let Some(fork) = self.arrivals.pop_front()
        {
            let slot = self.slots.claim(|| None);
            *self.slots.entry(slot) = Some(fork);
            self.poll_fork(slot);
        }
        if !self.arrivals.is_empty() {
            self.slots.mark(NEWS);
        }
    }

    #[inline]
    fn poll_fork(&mut self, slot: usize) {
        let judge = &*self.scope.0.judge;
        let polled = self.slots.poll(slot, |fork, cx| {
            let Some(fork) = fork else {
                return Poll::Pending;
            };
            let polled = judge.guard(|| fork.as_mut().poll(judge, cx));
            polled.unwrap_or(Poll::Ready(()))
        });
        if polled.is_ready() {
            if let Some(fork) = self.slots.entry(slot).take() {
                discard(fork, judge);
            }
            self.slots.vacate(slot);
        } else if !self.slots.is_due(slot)
            && let (Some(fork), waker) = self.slots.entry_and_waker(slot)
            && !fork.as_mut().sleep(waker)
        {
            self.slots.mark(slot);
        }
    }

    /// Whether the current phase has nothing left to wait for.
    fn is_through(&mut self, body: &impl Body) -> bool {
        let status = self.scope.status();
        if self.phase == Phase::Closing {
            return !status.has_spawned();
        }
        if !body.is_gone() || self.slots.len() > RESERVED || !self.arrivals.is_empty() {
            return false;
        }
        let inbox = self.scope.0.inbox.lock();
        match self.phase {
            Phase::Running => inbox.is_empty() && status.try_end(),
            _ => !status.has_spawned(),
        }
    }

    /// Drops the body of a scope that has been stopped, and starts the grace.
    #[cold]
    fn wind_down(&mut self, body: &mut impl Body) {
        self.scope.0.judge.guard(|| body.drop_now());
        let Some((grace, signal)) = &self.grace else {
            return self.close();
        };
        self.phase = Phase::InGrace;
        self.deadline = clock::after(*grace);
        signal.cancel();
    }

    /// Cancels all that is left.
    fn close(&mut self) {
        let Shared { judge, inbox, .. } = &*self.scope.0;
        judge.status.abort_spawned();
        if judge.status.is_stopping() {
            let unpolled = mem::take(&mut *inbox.lock());
            let polled = self.slots.entries().iter_mut().filter_map(Option::take);
            for fork in polled.chain(self.arrivals.drain(..)).chain(unpolled) {
                discard(fork, judge);
            }
        }
        self.deadline = None;
        self.phase = match judge.status.has_spawned() {
            true => Phase::Closing,
            false => Phase::Over,
        };
    }
}

#[inline]
fn discard<P, E>(mut fork: Fork<'_, P, E>, judge: &Judge<P, E>) {
    judge.guard(move || fork.as_mut().abandon(judge));
}

impl<E, P> Drop for Driver<'_, E, P> {
    fn drop(&mut self) {
        if !self.scope.status().has_ended() {
            self.scope.status().stop();
            self.close();
            self.scope.status().end();
        }
    }
}
