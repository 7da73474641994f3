//! A child that runs in the scope's own task.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use pin_project_lite::pin_project;

use super::judge::Judge;
use super::member::Member;
use super::rule::Policy;
use super::status::Status;
use crate::sync::{AtomicBool, Mutex, Ordering, register, wake};

pub(super) type Fork<'env, P, E> = Pin<Box<dyn AnyFork<P, E> + Send + 'env>>;

/// A fork, as the driver sees it. It is polled until it is ready, or else abandoned.
pub(super) trait AnyFork<P, E> {
    fn poll(self: Pin<&mut Self>, judge: &Judge<P, E>, cx: &mut Context<'_>) -> Poll<()>;

    /// Has a cancel wake `slot`, before the fork goes to sleep. False if it is cancelled already.
    fn sleep(self: Pin<&mut Self>, slot: &Waker) -> bool;

    fn abandon(self: Pin<&mut Self>, judge: &Judge<P, E>);
}

pin_project! {
    pub(super) struct Forked<F, V> {
        #[pin]
        member: Member<F>,
        post: Arc<Post<V>>,
    }
}

impl<F, V> Forked<F, V> {
    #[inline]
    pub(super) fn new(member: Member<F>) -> (Self, Arc<Post<V>>) {
        let post = Arc::new(Post {
            is_cancelled: AtomicBool::new(false),
            has_slot: AtomicBool::new(false),
            state: Mutex::new(PostState {
                delivery: None,
                reader: None,
                slot: None,
            }),
        });
        let fork = Self {
            member,
            post: post.clone(),
        };
        (fork, post)
    }

    #[inline]
    fn end<P, E>(self: Pin<&mut Self>, judge: &Judge<P, E>, value: Option<V>) {
        let this = self.project();
        this.member.end(judge);
        if Arc::strong_count(this.post) > 1 {
            this.post.deliver(value.ok_or_else(|| judge.status.clone()));
        }
    }
}

impl<F, T, P, E, V> AnyFork<P, E> for Forked<F, V>
where
    F: Future<Output = Result<T, E>>,
    P: Policy<T, Value = V>,
{
    fn poll(mut self: Pin<&mut Self>, judge: &Judge<P, E>, cx: &mut Context<'_>) -> Poll<()> {
        let this = self.as_mut().project();
        let polled = match this.post.is_cancelled.load(Ordering::Acquire) {
            true => Poll::Ready(None),
            false => this.member.poll(judge, cx),
        };
        polled.map(|value| self.end(judge, value.or_else(P::fallback)))
    }

    fn sleep(self: Pin<&mut Self>, slot: &Waker) -> bool {
        let post = &self.post;
        if Arc::strong_count(post) == 1 && !cfg!(weirgate_loom) {
            // Pairs with the drop of the handle, which may have cancelled first.
            std::sync::atomic::fence(Ordering::Acquire);
        } else if !post.has_slot.load(Ordering::Relaxed) {
            post.has_slot.store(true, Ordering::Relaxed);
            post.state.lock().slot = Some(slot.clone());
        }
        !post.is_cancelled.load(Ordering::Acquire)
    }

    fn abandon(self: Pin<&mut Self>, judge: &Judge<P, E>) {
        if !self.member.has_ended() {
            self.end(judge, P::fallback());
        }
    }
}

/// The child's value or, if it has none, its scope, which is then stopping.
pub(super) type Delivery<T> = Result<T, Arc<Status>>;

/// What a fork and its handle share.
pub(super) struct Post<T> {
    is_cancelled: AtomicBool,
    /// Used by the fork alone.
    has_slot: AtomicBool,
    state: Mutex<PostState<T>>,
}

struct PostState<T> {
    delivery: Option<Delivery<T>>,
    reader: Option<Waker>,
    slot: Option<Waker>,
}

impl<T> Post<T> {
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
        let _stale = register(&mut state.reader, cx.waker());
        drop(state);
        Poll::Pending
    }

    pub(super) fn cancel(&self) {
        self.is_cancelled.store(true, Ordering::Release);
        let slot = self.state.lock().slot.take();
        wake(slot);
    }
}
