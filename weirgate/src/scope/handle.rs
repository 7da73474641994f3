//! The handle through which a scope's body and children start work.

use std::collections::VecDeque;
use std::sync::Arc;

use super::child::{Child, Source};
use super::collector::Collector;
use super::fork::{Fork, Forked};
use super::member::Member;
use super::permit::{Awaiting, ForkPermit, wait_for_room};
use super::rule::{FailFast, Policy};
use super::spawn::Spawned;
use super::status::Status;
use crate::context::Context;
use crate::error::Rejected;
use crate::owner::NodeRef;
use crate::queue::Ticket;
use crate::sync::Mutex;
use crate::task::{Executor, Job, Route, Setup, boxed_if_large, never_fails};

/// `ready` holds a caller back while this many forks have yet to be polled.
const MOST_UNPOLLED: usize = 64;
const USED_AFTER_END: &str = "this `Scope` handle was used after its scope had ended";

/// Starts the children of a scope. A child can start more through a clone.
///
/// `'env` is what forks may borrow: anything that outlives the scope's call. `E` is the children's
/// error type, and `P` is [`FailFast`] or [`Gather`](crate::Gather).
///
/// Children start without being awaited, with the caller's [`context`](crate::context). Once the
/// scope has been decided, a new child is dropped unstarted.
pub struct Scope<'env, E, P = FailFast>(pub(super) Arc<Shared<'env, E, P>>);

pub(super) struct Shared<'env, E, P> {
    pub(super) collector: Arc<Collector<P, E>>,
    /// Forks that the driver has yet to take.
    pub(super) inbox: Mutex<VecDeque<Fork<'env, P, E>>>,
    /// The collector's node, as its children see it.
    pub(super) node: NodeRef,
}

impl<'env, E, P> Scope<'env, E, P> {
    /// Starts a child that may borrow. It runs in the scope's own task, side by side with the body.
    ///
    /// # Panics
    ///
    /// If the scope has ended.
    #[track_caller]
    pub fn fork<F, T>(&self, future: F) -> Child<P::Value>
    where
        F: Future<Output = Result<T, E>> + Send + 'env,
        E: Send + 'env,
        P: Policy<T, Value: Send + 'env> + Send + 'env,
    {
        self.assert_open();
        boxed_if_large!(future: F, {
            let member = Member::new(future, &self.0.collector, false);
            let permit = self.status().limit.as_ref().map(|limit| ForkPermit {
                child: member.id,
                ticket: limit.admit(member.id, None),
            });
            let awaiting = self.awaiting(permit.as_ref().and_then(|permit| permit.ticket));
            let (fork, mailbox) = Forked::new(member, permit, self.0.node.id());
            self.send(Box::pin(fork));
            Child::new(Source::Forked(mailbox), awaiting)
        })
    }

    /// Starts a child that runs in parallel, on the current runtime.
    ///
    /// # Panics
    ///
    /// If the scope has ended, or outside a Tokio runtime.
    #[track_caller]
    pub fn spawn<F, T>(&self, future: F) -> Child<P::Value>
    where
        F: Future<Output = Result<T, E>> + Send + 'static,
        E: Send + 'static,
        P: Policy<T, Value: Send + 'static> + Send + 'static,
    {
        boxed_if_large!(future: F, self.spawn_member(future))
    }

    #[track_caller]
    #[inline]
    fn spawn_member<F, T>(&self, future: F) -> Child<P::Value>
    where
        F: Future<Output = Result<T, E>> + Send + 'static,
        E: Send + 'static,
        P: Policy<T, Value: Send + 'static> + Send + 'static,
    {
        let (collector, limit) = (self.0.collector.clone(), self.status().limit.as_ref());
        let member = Member::new(future, &collector, true);
        // The member carries the context.
        let (id, mut setup) = (member.id, Setup::new(Context::NONE).under(&self.0.node));
        if let Some(limit) = limit {
            let (queue, executor) = (limit.clone(), Executor::current());
            setup = setup.through(Route {
                queue,
                id,
                executor,
                is_timed: false,
            });
        }
        let (job, task) = Job::new(Spawned { member, collector }, setup, never_fails);

        let mut ticket = None;
        match limit {
            _ if !job.join() => {
                job.boxed().refuse(Rejected::Closed);
                assert!(self.status().is_stopping(), "{USED_AFTER_END}");
                self.assert_open();
            }
            Some(limit) => ticket = limit.admit(id, Some(job.boxed())),
            None => Executor::spawn_here(job),
        }
        let scope = self.0.collector.node.clone();
        let source = Source::Spawned(task.queued_at(ticket), scope, P::fallback);
        Child::new(source, self.awaiting(ticket))
    }

    /// Waits until the children started so far have had their turn under the scope's
    /// [`limit`](crate::Scoped::limit), and there is room for one more.
    ///
    /// Await it before each child where there may be any number of them, so that unstarted children
    /// do not pile up. In a child, those that it has queued run in its slot meanwhile, one at a time.
    ///
    /// ```
    /// # #[tokio::main(flavor = "current_thread")] async fn main() {
    /// let done = weirgate::scope(async |s| {
    ///     for number in 0..10_000 {
    ///         s.ready().await;
    ///         s.spawn(async move { Ok(number) });
    ///     }
    ///     Ok::<_, std::io::Error>(())
    /// });
    /// assert!(done.limit(16).await.is_ok());
    /// # }
    /// ```
    ///
    /// # Panics
    ///
    /// If the scope has ended.
    pub async fn ready(&self) {
        self.assert_open();
        if let Some(limit) = &self.status().limit {
            wait_for_room(limit).await;
            self.assert_open();
        } else {
            while self.0.inbox.lock().len() >= MOST_UNPOLLED {
                tokio::task::yield_now().await;
            }
        }
        tokio::task::coop::consume_budget().await;
    }

    #[track_caller]
    #[inline]
    fn assert_open(&self) {
        assert!(!self.0.collector.node.has_ended(), "{USED_AFTER_END}");
    }

    #[inline]
    fn awaiting(&self, ticket: Option<Ticket>) -> Option<Awaiting> {
        Some(Awaiting::new(self.status().limit.as_ref()?, ticket?))
    }

    pub(super) fn status(&self) -> &Status {
        self.0.collector.status()
    }

    #[track_caller]
    fn send(&self, mut fork: Fork<'env, P, E>) {
        let status = self.status();
        // The driver ends the scope under this lock, and empties the inbox after it stops.
        let mut inbox = self.0.inbox.lock();
        if status.is_stopping() || status.is_over() {
            drop(inbox);
            fork.as_mut().abandon(&self.0.collector);
            assert!(status.is_stopping(), "{USED_AFTER_END}");
            return;
        }
        inbox.push_back(fork);
        let is_news = inbox.len() == 1;
        drop(inbox);
        if is_news {
            status.driver.wake_by_ref();
        }
    }
}

impl<E, P> Clone for Scope<'_, E, P> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

opaque_debug!(Scope<'a, E, P>);
