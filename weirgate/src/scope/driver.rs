//! Polls a scope's body and forks, and takes the scope to its end.
//!
//! A scope runs until it is complete or stopped, gives its children their grace, if any, drops what
//! is left, and waits for the spawned children to be dropped by their tasks.

use std::collections::VecDeque;
use std::mem;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use tokio::time::Instant;

use super::collector::{Collector, Ends, Verdict};
use super::fork::Fork;
use super::handle::{Scope, Shared};
use super::status::Status;
use crate::clock::{self, Timer};
use crate::context::{Cancellation, OwnDeadline};
use crate::owner::{Node, Owner, Site, expiring};
use crate::slots::Slots;
use crate::sync::Mutex;
use crate::watch::Listing;
use crate::watch::probe::{self, Need};

/// Two slots hold no fork. One is woken for the body, and one for news from the handles.
const BODY: usize = 0;
const NEWS: usize = 1;
const RESERVED: usize = 2;

#[derive(Debug, Clone, Copy)]
pub(super) struct Options {
    pub(super) site: Site,
    pub(super) limit: Option<usize>,
    pub(super) timeout: Option<Duration>,
    pub(super) grace: Option<Duration>,
}

impl Options {
    #[track_caller]
    pub(super) fn new() -> Self {
        Self {
            site: std::panic::Location::caller(),
            limit: None,
            timeout: None,
            grace: None,
        }
    }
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
}

/// The running scope, with what it is polled under.
pub(super) struct Driver<'env, E, P> {
    // Dropped first, so that the children are stopped under the deadline, and then passed on.
    engine: Engine<'env, E, P>,
    deadline: OwnDeadline,
    owner: Owner,
    _listing: Listing,
}

struct Engine<'env, E, P> {
    scope: Scope<'env, E, P>,
    slots: Slots<Option<Fork<'env, P, E>>>,
    /// Forks taken from the inbox and not yet polled.
    arrivals: VecDeque<Fork<'env, P, E>>,
    grace: Option<Duration>,
    /// When the current phase ends.
    deadline: Option<Instant>,
    timed_out: bool,
    phase: Phase,
}

impl<'env, E, P> Driver<'env, E, P> {
    #[inline(always)]
    pub(super) fn new(options: Options, ends: Ends) -> Self {
        let mut slots = Slots::with_capacity(RESERVED + 6);
        for _ in 0..RESERVED {
            slots.claim(|| None);
        }
        slots.mark(BODY);

        let deadline = options.timeout.and_then(clock::after);
        let own = (deadline.is_some() || options.grace.is_some())
            .then(|| Cancellation::new(None, deadline));
        let cancellation = own.clone().or_else(Cancellation::current);
        let driver = slots.waker(NEWS).clone();
        let status = Status::new(driver, cancellation, options.grace.is_some(), options.limit);
        let node = Node::new(options.site, None, status);
        if let Some(limit) = &node.data.limit {
            _ = limit
                .scope
                .set(Need::Work(node.id(), Some(node.data.driver.clone())));
        }
        let (owner, _listing) = (
            Owner::at(node.clone()),
            Listing::new(Arc::downgrade(&node) as _),
        );
        let shared = Shared {
            node: node.clone(),
            collector: Arc::new(Collector {
                node,
                ends,
                verdict: Mutex::default(),
            }),
            inbox: Mutex::default(),
        };
        let engine = Engine {
            scope: Scope(Arc::new(shared)),
            slots,
            arrivals: VecDeque::new(),
            grace: options.grace,
            deadline,
            timed_out: false,
            phase: Phase::Running,
        };
        Self {
            engine,
            deadline: OwnDeadline::shared(own),
            owner,
            _listing,
        }
    }

    pub(super) fn handle(&self) -> Scope<'env, E, P> {
        self.engine.scope.clone()
    }

    /// Ready when nothing of the scope is left.
    #[inline]
    pub(super) fn poll(
        &mut self,
        body: &mut impl Body,
        timer: Pin<&mut Timer>,
        cx: &mut Context<'_>,
    ) -> Poll<()> {
        let id = self.owner.node().id();
        let poll = || probe::poll_work(id, cx, |cx| self.engine.poll(body, timer, cx));
        self.owner.enter(|| self.deadline.enter(None, poll))
    }

    /// Call once `poll` is ready.
    pub(super) fn conclude(&mut self) -> Verdict<P, E> {
        let collector = &self.engine.scope.0.collector;
        if collector.status().is_stopping() {
            collector.node.end();
        } else if collector.ends == Ends::OnError {
            return Verdict::default();
        }
        let verdict = mem::take(&mut *collector.verdict.lock());
        Verdict {
            timed_out: self.engine.timed_out,
            ..verdict
        }
    }
}

impl<E, P> Engine<'_, E, P> {
    fn poll(
        &mut self,
        body: &mut impl Body,
        mut timer: Pin<&mut Timer>,
        cx: &mut Context<'_>,
    ) -> Poll<()> {
        self.slots.begin_turn();
        loop {
            let is_running = self.phase == Phase::Running;
            if is_running && self.scope.status().is_stopping() {
                expiring(self.timed_out, || self.wind_down(body));
            } else if let Some(slot) = self.slots.next_woken() {
                self.poll_slot(slot, body);
            } else if self.is_through(body) {
                return Poll::Ready(());
            } else if timer.as_mut().poll_timeout(self.deadline, cx).is_pending() {
                self.slots.park(cx);
                self.scope.status().set_forks(self.slots.len() - RESERVED);
                probe::note(cx, || self.scope.0.node.needs_of_children());
                return Poll::Pending;
            } else if is_running {
                self.timed_out = self.scope.status().stop();
            } else {
                expiring(self.timed_out, || self.close());
            }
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
        let collector = &self.scope.0.collector;
        let polled = self.slots.poll(BODY, |_, cx| {
            let polled = collector.guard(|| body.poll(cx));
            polled.unwrap_or(Poll::Ready(false))
        });
        if polled == Poll::Ready(true) {
            collector.report_body_failure();
        }
    }

    fn start_arrivals(&mut self) {
        if self.arrivals.is_empty() {
            mem::swap(&mut self.arrivals, &mut self.scope.0.inbox.lock());
        } else {
            // The inbox may have filled again meanwhile.
            self.slots.mark(NEWS);
        }
        while self.slots.has_polls_left()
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
        let collector = &*self.scope.0.collector;
        let polled = self.slots.poll(slot, |fork, cx| {
            let Some(fork) = fork else {
                return Poll::Pending;
            };
            let polled = collector.guard(|| fork.as_mut().poll(collector, cx));
            polled.unwrap_or(Poll::Ready(()))
        });
        if polled.is_ready() {
            if let Some(fork) = self.slots.entry(slot).take() {
                discard(fork, collector);
            }
            self.slots.vacate(slot);
        } else if !self.slots.is_due(slot)
            && let (Some(fork), waker) = self.slots.entry_and_waker(slot)
            && !fork.as_mut().sleep(waker)
        {
            self.slots.mark(slot);
        }
    }

    /// Whether nothing is left to wait for. If children are, the last to leave wakes the driver.
    fn is_through(&mut self, body: &impl Body) -> bool {
        let has_forks = self.slots.len() > RESERVED || !self.arrivals.is_empty();
        if !body.is_gone() || (has_forks && self.phase != Phase::Closing) {
            return false;
        }
        let (Shared { node, inbox, .. }, status) = (&*self.scope.0, self.scope.status());
        // Under this lock, so that a fork from elsewhere either counts or finds the scope over.
        let inbox = inbox.lock();
        inbox.is_empty()
            && node.poll_close(&status.driver).is_ready()
            && (self.phase != Phase::Running || status.try_end())
    }

    /// Drops the body of a scope that has been stopped, and starts the grace.
    #[cold]
    fn wind_down(&mut self, body: &mut impl Body) {
        self.scope.0.collector.guard(|| body.drop_now());
        let Some((grace, own)) = self.grace.zip(self.scope.status().cancellation.as_ref()) else {
            return self.close();
        };
        self.phase = Phase::InGrace;
        self.deadline = clock::after(grace);
        own.set_deadline(self.deadline);
        own.cancel();
    }

    /// Cancels all that is left of a scope that has been stopped.
    fn close(&mut self) {
        let Shared {
            collector,
            inbox,
            node,
        } = &*self.scope.0;
        node.stop_children();
        if let Some(limit) = &collector.status().limit {
            limit.close();
        }
        let unpolled = mem::take(&mut *inbox.lock());
        let polled = self.slots.entries().iter_mut().filter_map(Option::take);
        for fork in polled.chain(self.arrivals.drain(..)).chain(unpolled) {
            discard(fork, collector);
        }
        (self.phase, self.deadline) = (Phase::Closing, None);
    }
}

#[inline]
fn discard<P, E>(mut fork: Fork<'_, P, E>, collector: &Collector<P, E>) {
    collector.guard(move || fork.as_mut().abandon(collector));
}

impl<E, P> Drop for Engine<'_, E, P> {
    fn drop(&mut self) {
        if !self.scope.status().is_over() {
            self.scope.status().stop();
            self.close();
            self.scope.0.collector.node.end();
        }
    }
}
