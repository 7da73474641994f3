//! A child that runs in the scope's own task.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker, ready};

use pin_project_lite::pin_project;

use super::collector::Collector;
use super::member::Member;
use super::permit::ForkPermit;
use super::rule::Policy;
use super::status::ScopeNode;
use crate::sync::{AtomicBool, Mutex, Ordering, register, wake};
use crate::watch::Activity;
use crate::watch::probe::{self, Need};

pub(super) type Fork<'env, P, E> = Pin<Box<dyn AnyFork<P, E> + Send + 'env>>;

/// A fork, as the driver sees it. It is polled until it is ready, or else abandoned.
pub(super) trait AnyFork<P, E> {
    fn poll(self: Pin<&mut Self>, collector: &Collector<P, E>, cx: &mut Context<'_>) -> Poll<()>;

    /// Has a cancel wake `slot`, before the fork goes to sleep. False if it is cancelled already.
    fn sleep(self: Pin<&mut Self>, slot: &Waker) -> bool;

    fn abandon(self: Pin<&mut Self>, collector: &Collector<P, E>);
}

pin_project! {
    pub(super) struct Forked<F, V> {
        #[pin]
        member: Member<F>,
        permit: Option<ForkPermit>,
        mailbox: Arc<Mailbox<V>>,
    }
}

impl<F, V> Forked<F, V> {
    #[inline]
    pub(super) fn new(
        member: Member<F>,
        permit: Option<ForkPermit>,
        scope: Activity,
    ) -> (Self, Arc<Mailbox<V>>) {
        let mailbox = Arc::new(Mailbox {
            scope,
            is_cancelled: AtomicBool::new(false),
            has_slot: AtomicBool::new(false),
            state: Mutex::new(MailboxState {
                delivery: None,
                reader: None,
                slot: None,
            }),
        });
        let fork = Self {
            member,
            permit,
            mailbox: mailbox.clone(),
        };
        (fork, mailbox)
    }

    #[inline]
    fn end<P, E>(self: Pin<&mut Self>, collector: &Collector<P, E>, value: Option<V>) {
        let this = self.project();
        this.member.end(collector);
        if let Some((permit, limit)) = this.permit.take().zip(collector.status().limit.as_ref()) {
            permit.release(limit);
        }
        if Arc::strong_count(this.mailbox) > 1 {
            this.mailbox
                .deliver(value.ok_or_else(|| collector.node.clone()));
        }
    }
}

impl<F, T, P, E, V> AnyFork<P, E> for Forked<F, V>
where
    F: Future<Output = Result<T, E>>,
    P: Policy<T, Value = V>,
{
    fn poll(
        mut self: Pin<&mut Self>,
        collector: &Collector<P, E>,
        cx: &mut Context<'_>,
    ) -> Poll<()> {
        let this = self.as_mut().project();
        let mut value = None;
        if !this.mailbox.is_cancelled.load(Ordering::Acquire) {
            if let Some((permit, limit)) =
                this.permit.as_mut().zip(collector.status().limit.as_ref())
            {
                ready!(permit.poll(limit, cx));
            }
            value = ready!(this.member.poll(collector, cx));
        }
        self.end(collector, value.or_else(P::fallback));
        Poll::Ready(())
    }

    fn sleep(self: Pin<&mut Self>, slot: &Waker) -> bool {
        let mailbox = &self.mailbox;
        if !mailbox.has_slot.load(Ordering::Relaxed) {
            mailbox.has_slot.store(true, Ordering::Relaxed);
            mailbox.state.lock().slot = Some(slot.clone());
        }
        !mailbox.is_cancelled.load(Ordering::Acquire)
    }

    fn abandon(self: Pin<&mut Self>, collector: &Collector<P, E>) {
        if !self.member.has_ended() {
            self.end(collector, P::fallback());
        }
    }
}

/// The child's value or, if it has none, its scope, which is then stopping.
pub(super) type Delivery<T> = Result<T, Arc<ScopeNode>>;

/// What a fork and its handle share.
pub(super) struct Mailbox<T> {
    scope: Activity,
    is_cancelled: AtomicBool,
    /// Used by the fork alone.
    has_slot: AtomicBool,
    state: Mutex<MailboxState<T>>,
}

struct MailboxState<T> {
    delivery: Option<Delivery<T>>,
    reader: Option<Waker>,
    slot: Option<Waker>,
}

impl<T> Mailbox<T> {
    #[inline]
    fn deliver(&self, delivery: Delivery<T>) {
        let mut state = self.state.lock();
        state.delivery = Some(delivery);
        let reader = state.reader.take();
        drop(state);
        wake(reader);
    }

    #[inline]
    pub(super) fn poll(&self, cx: &mut Context<'_>) -> Poll<Delivery<T>> {
        let mut state = self.state.lock();
        if let Some(delivery) = state.delivery.take() {
            return Poll::Ready(delivery);
        }
        let _stale = probe::with_real_waker(cx, |cx| register(&mut state.reader, cx.waker()));
        drop(state);
        probe::note(cx, || {
            let slot = self.state.lock().slot.clone();
            [slot.map_or(Need::Unknown, |slot| Need::Work(self.scope, Some(slot)))]
        });
        Poll::Pending
    }

    pub(super) fn cancel(&self) {
        self.is_cancelled.store(true, Ordering::Release);
        let slot = self.state.lock().slot.take();
        wake(slot);
    }
}
