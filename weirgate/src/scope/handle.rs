//! The handle through which a scope's body and children start work.

use std::collections::VecDeque;
use std::fmt;
use std::future::poll_fn;
use std::sync::Arc;
use std::task::Poll;

use super::child::Source;
use super::fork::{Fork, Forked};
use super::judge::Judge;
use super::member::Member;
use super::rule::Policy;
use super::seat::{Seat, waiting};
use super::spawn::{Batches, Spawned};
use super::status::Status;
use super::{Child, FailFast};
use crate::context::Context;
use crate::slots::yield_task;
use crate::sync::Mutex;
use crate::task::{Home, Setup};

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
    pub(super) judge: Arc<Judge<P, E>>,
    /// Forks that the driver has yet to take.
    pub(super) inbox: Mutex<VecDeque<Fork<'env, P, E>>>,
    pub(super) batches: Mutex<Batches<P, E>>,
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
        let status = self.status();
        assert!(!status.has_ended(), "{USED_AFTER_END}");
        let (fork, post) = Forked::new(Member::new(future, &self.0.judge, Seat::for_fork(status)));
        self.send(Box::pin(fork));
        Child::new(Source::Forked(post), status)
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
        // The member carries the context, and its wait for a slot has no deadline.
        let setup = Setup::new(Home::current(), Context::NONE);
        let status = self.status();
        // Made before the child is counted, so that whoever stops the scope finds it to close.
        let limiter = status.limiter();
        let batch = self.0.batches.lock().join(&self.0.judge);
        let batch = batch.expect(USED_AFTER_END);
        let member = Member::new(future, &self.0.judge, Seat::default());
        let task = limiter.submit_as(Spawned { member, batch }, setup);
        let source = Source::Spawned(task, self.0.judge.status.clone(), P::fallback);
        Child::new(source, status)
    }

    /// Waits until the children started so far have had their turn under the scope's
    /// [`limit`](crate::Scoped::limit), and there is room for one more.
    ///
    /// Await it before each child where there may be any number of them, so that unstarted children
    /// do not pile up. A child that awaits it gives up its own slot meanwhile.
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
        let status = self.status();
        assert!(!status.has_ended(), "{USED_AFTER_END}");
        if !status.is_limited {
            while self.0.inbox.lock().len() >= MOST_UNPOLLED {
                yield_once().await;
            }
        } else if let Some(_waiting) = waiting(status.id(), None) {
            // The child goes to the back of the queue before it is polled again. The wake has to be
            // deferred: a scope inside the child would answer it before the child had slept.
            tokio::task::yield_now().await;
        } else if !has_room(status).await {
            let mut turn = status.limiter().take_turn();
            poll_fn(|cx| match turn.poll(cx) {
                // A scope that is decided may never give the turn, so its end ends the wait too.
                Poll::Pending if status.is_decided() && !status.adopt_orphan(cx.waker()) => {
                    Poll::Ready(())
                }
                polled => polled,
            })
            .await;
            assert!(!status.has_ended(), "{USED_AFTER_END}");
        }
        tokio::task::coop::consume_budget().await;
    }

    pub(super) fn status(&self) -> &Status {
        &self.0.judge.status
    }

    #[track_caller]
    fn send(&self, mut fork: Fork<'env, P, E>) {
        let status = self.status();
        // The driver ends the scope under this lock, and empties the inbox after it stops.
        let mut inbox = self.0.inbox.lock();
        if status.is_stopping() || status.has_ended() {
            drop(inbox);
            fork.as_mut().abandon(&self.0.judge);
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

/// Gives the children that are about to end a turn first, so that one wake serves for them all.
async fn has_room(status: &Status) -> bool {
    if !status.limiter().has_free_slot() {
        yield_once().await;
    }
    status.limiter().has_free_slot()
}

async fn yield_once() {
    let mut has_yielded = false;
    poll_fn(|cx| {
        if std::mem::replace(&mut has_yielded, true) {
            return Poll::Ready(());
        }
        yield_task(cx);
        Poll::Pending
    })
    .await;
}

impl<E, P> Clone for Scope<'_, E, P> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<E, P> fmt::Debug for Scope<'_, E, P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Scope").finish_non_exhaustive()
    }
}
