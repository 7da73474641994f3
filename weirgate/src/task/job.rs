//! A future on its way from the call that handed it in to its outcome.
//!
//! However a job ends, by running or by being dropped, it takes the same steps in this order:
//!
//! 1. Its future is dropped, and its outcome stored.
//! 2. It waits for the tasks that it has cancelled. That takes no Tokio task: if there are any, the
//!    last of them takes the remaining steps.
//! 3. It frees its slot and leaves the tree, which lets the outcome be read.

use std::mem;
use std::panic::Location;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context as PollContext, Poll};

use pin_project_lite::pin_project;
use tokio::time::Instant;

use super::executor::Executor;
use super::handle::Task;
use super::outcome::{Failure, Outcome, Shared, Stage, TaskNode, never_fails};
use super::queued::{AnyJob, Hold, QueuedJob, Route};
use crate::context::{Cancellation, Context};
use crate::error::{Panic, TaskError};
use crate::owner::{Ending, Node, NodeRef, Owner, Site, expiring};
use crate::sync::Mutex;
use crate::watch::{Listing, probe};

/// Evaluates `$then` with `$work` in a box if its type is large.
///
/// Each call that takes work starts with this, since an unoptimised build copies an argument to the
/// stack at every level that passes it on.
macro_rules! boxed_if_large {
    ($work:ident: $type:ty, $then:expr) => {
        $crate::task::boxed_if_large!($type, $work = Box::pin($work), $then)
    };
    ($type:ty, $work:ident = $boxed:expr, $then:expr) => {
        if const { size_of::<$type>() > 1024 } {
            let $work = $boxed;
            $then
        } else {
            $then
        }
    };
}
pub(crate) use boxed_if_large;

/// What a job is given besides its future.
pub(crate) struct Setup {
    pub(crate) site: Site,
    context: Context,
    link: Option<Cancellation>,
    parent: Option<NodeRef>,
    route: Option<Route>,
}

impl Setup {
    /// For work that keeps `context` when it is detached.
    #[track_caller]
    #[inline]
    pub(crate) fn new(context: Context) -> Self {
        Self {
            site: Location::caller(),
            context,
            link: None,
            parent: None,
            route: None,
        }
    }

    /// For work that has its caller's deadline and cancel signal until it is detached.
    #[track_caller]
    #[inline]
    pub(crate) fn detachable() -> Self {
        let link = Cancellation::current().map(|caller| Cancellation::new(Some(caller), None));
        let context = Context::under(link.clone());
        Self {
            link,
            ..Self::new(context)
        }
    }

    /// For a closure, which is signalled where a future would be dropped.
    #[track_caller]
    pub(crate) fn blocking(has_context: bool) -> Self {
        let caller = has_context.then(Cancellation::current).flatten();
        let link = Some(Cancellation::new(caller, None));
        let context = match has_context {
            true => Context::under(link.clone()),
            false => Context::only(link.clone()),
        };
        Self {
            link,
            ..Self::new(context)
        }
    }

    /// Makes the job a child of `parent`, once it [joins](Job::join).
    #[inline(always)]
    pub(crate) fn under(mut self, parent: &NodeRef) -> Self {
        self.parent = Some(parent.clone());
        self
    }

    /// For a job that needs a slot.
    #[inline(always)]
    pub(crate) fn through(mut self, route: Route) -> Self {
        self.route = Some(route);
        self
    }
}

pin_project! {
    #[project = Parts]
    pub(crate) struct Job<F: Future> where F::Output: Send, F::Output: 'static {
        // `None` once the job has ended.
        #[pin]
        future: Option<F>,
        context: Context,
        owner: Owner,
        node: Arc<Node<Shared<F::Output>>>,
        slot: Option<Hold>,
        // For a task that no limiter, group, scope or map has in its list.
        listing: Option<Listing>,
        wakes_on_stop: bool,
    }

    impl<F: Future> PinnedDrop for Job<F> where F::Output: Send, F::Output: 'static {
        fn drop(this: Pin<&mut Self>) {
            if this.future.is_some() {
                this.project().fail(TaskError::Aborted);
            }
        }
    }
}

impl<F: Future<Output: Send> + Send + 'static> Job<F> {
    #[inline(always)]
    pub(crate) fn new(
        future: F,
        setup: Setup,
        failure: Failure<F::Output>,
    ) -> (Self, Task<F::Output>) {
        let is_blocking = setup.route.as_ref().is_some_and(|it| it.executor.is_pool());
        let (needs_slot, has_parent) = (setup.route.is_some(), setup.parent.is_some());
        let shared = Shared {
            outcome: Mutex::new(Stage::Empty),
            failure,
            route: setup.route,
            link: setup.link,
        };
        let node = Node::new(setup.site, setup.parent, shared);
        if is_blocking && let Some(link) = &node.data.link {
            node.signal_on_stop(link.canceller());
        }
        if needs_slot {
            node.set_queued(true);
        }
        let is_root = !needs_slot && !has_parent;
        let listing = is_root.then(|| Listing::new(Arc::downgrade(&node) as _));
        let task = Task::new(TaskNode {
            node: node.clone(),
            erase: |node| node,
        });
        let owner = Owner::at(node.clone());
        let job = Self {
            future: Some(future),
            context: setup.context,
            owner,
            node,
            slot: None,
            listing,
            wakes_on_stop: false,
        };
        (job, task)
    }

    #[inline(always)]
    pub(crate) fn node(&self) -> &NodeRef {
        self.owner.node()
    }

    /// Becomes a child of its parent. If this is false, the parent is closed: refuse the job.
    #[inline(always)]
    pub(crate) fn join(&self) -> bool {
        self.owner.node().join()
    }

    #[inline(always)]
    pub(crate) fn boxed(self) -> QueuedJob {
        QueuedJob::new(self)
    }
}

/// Runs `future` on the current runtime, with no limit and no owner but its task.
#[track_caller]
pub(crate) fn spawn<F>(future: F, context: Context) -> Task<F::Output>
where
    F: Future<Output: Send> + Send + 'static,
{
    boxed_if_large!(future: F, {
        let (job, task) = Job::new(future, Setup::new(context), never_fails);
        Executor::spawn_here(job);
        task
    })
}

impl<F: Future<Output: Send + 'static>> Future for Job<F> {
    type Output = Option<QueuedJob>;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut PollContext<'_>) -> Poll<Self::Output> {
        let mut this = self.project();
        let outcome = loop {
            if this.node.is_stopped() {
                break Err(TaskError::Aborted);
            }
            let (id, route) = (this.node.id(), this.node.data.route.as_ref());
            if let (Some(Hold::Reserved), Some(route)) = (&*this.slot, route) {
                *this.slot = Some(route.queue.start().map_or(Hold::Plain, Hold::Started));
            }
            let is_pool_job = route.is_some_and(|it| it.executor.is_pool());
            let polled = this.guarded(|future| {
                let _pool_job = is_pool_job.then(|| probe::PoolJob::enter(id));
                probe::poll_work(id, cx, |cx| {
                    future.as_pin_mut().expect("not ended").poll(cx)
                })
            });
            match polled {
                Ok(Poll::Ready(value)) => break Ok(value),
                Err(panic) => break Err(TaskError::Panicked(panic)),
                // A job stays on one Tokio task, so its waker never changes.
                Ok(Poll::Pending) if !mem::replace(this.wakes_on_stop, true) => {
                    this.node.wake_on_stop(cx.waker().clone());
                }
                Ok(Poll::Pending) => {}
            }
            if !this.node.is_stopped() {
                return Poll::Pending;
            }
        };
        Poll::Ready(this.end(outcome))
    }
}

impl<F: Future<Output: Send + 'static> + Send> AnyJob for Job<F> {
    fn node(&self) -> &NodeRef {
        self.owner.node()
    }

    fn give_slot(self: Pin<&mut Self>) {
        let this = self.project();
        let is_timed = this.node.data.route.as_ref().is_some_and(|it| it.is_timed);
        this.node.set_queued(false);
        let plain = || {
            if is_timed {
                Hold::Timed(Instant::now())
            } else {
                Hold::Plain
            }
        };
        this.slot.get_or_insert_with(plain);
    }

    fn mark_reserved(self: Pin<&mut Self>) {
        *self.project().slot = Some(Hold::Reserved);
    }

    fn executor(&self) -> Option<&Executor> {
        self.node.data.route.as_ref().map(|route| &route.executor)
    }

    fn fail(self: Pin<&mut Self>, error: TaskError) {
        self.project().fail(error);
    }
}

impl<F: Future<Output: Send + 'static>> Parts<'_, F> {
    /// Runs user code as part of the job.
    #[inline(always)]
    fn guarded<R>(&mut self, f: impl FnOnce(Pin<&mut Option<F>>) -> R) -> Result<R, Panic> {
        let future = self.future.as_mut();
        Panic::catch(|| self.owner.enter(|| self.context.enter(|| f(future))))
    }

    #[cold]
    fn fail(&mut self, error: TaskError) {
        if let Some(next) = self.end(Err(error)) {
            next.spawn();
        }
    }

    /// Gives the job that takes over the slot, if this one frees it now.
    #[inline(always)]
    fn end(&mut self, mut outcome: Outcome<F::Output>) -> Option<QueuedJob> {
        let is_late = self.node.is_late();
        if let Err(panic) = self.guarded(|mut future| expiring(is_late, || future.set(None))) {
            self.discard(mem::replace(&mut outcome, Err(TaskError::Panicked(panic))));
        }
        let mut ending = match &outcome {
            Ok(value) if (self.node.data.failure)(value).is_some() => Ending::Failed,
            Ok(_) => Ending::Completed,
            Err(TaskError::Panicked(_)) => Ending::Panicked,
            Err(_) => Ending::Aborted,
        };
        if let Some(unread) = self.node.store(outcome) {
            self.discard(unread);
            if ending == Ending::Failed {
                ending = Ending::FailedUnread;
            }
        }
        // Its values are the user's.
        if let Err(panic) = Panic::catch(|| self.owner.enter(|| *self.context = Context::NONE)) {
            panic.log_at(self.node.site);
        }

        *self.listing = None;
        let slot = *self.slot;
        if self.node.is_empty() {
            return finish(self.node, slot, ending);
        }
        let node = self.node.clone();
        let finish_later = move || _ = finish(&node, slot, ending).map(QueuedJob::spawn);
        self.node.when_empty(finish_later);
        None
    }

    #[cold]
    fn discard(&mut self, outcome: Outcome<F::Output>) {
        let node = &**self.node;
        let discard = || self.context.enter(|| node.discard(outcome));
        if let Err(panic) = Panic::catch(|| self.owner.enter(discard)) {
            panic.log_at(node.site);
        }
    }
}

#[inline]
fn finish<T>(node: &Node<Shared<T>>, slot: Option<Hold>, ending: Ending) -> Option<QueuedJob> {
    let route = node.data.route.as_ref().zip(slot);
    let is_late = ending == Ending::Aborted && node.is_late();
    let next =
        route.and_then(|(route, slot)| route.queue.release(route.id, ending, &slot, is_late));
    node.leave(ending);
    next
}
