//! A child that runs on a worker.

use std::pin::Pin;
use std::sync::{Arc, Weak};
use std::task::{Context, Poll};

use pin_project_lite::pin_project;

use super::judge::{Ends, Judge};
use super::member::Member;
use super::rule::Policy;
use crate::error::Panic;
use crate::task::is_runtime_gone;

/// A run of spawned children, which the scope counts as one until all are dropped.
///
/// The spawner moves on to a new batch while workers end the children of earlier ones, so the two
/// seldom write to the same count.
pub(super) struct Batch<P, E>(Arc<Judge<P, E>>);

impl<P, E> Drop for Batch<P, E> {
    fn drop(&mut self) {
        self.0.status.remove_spawned();
    }
}

pub(super) struct Batches<P, E> {
    current: Weak<Batch<P, E>>,
    room: usize,
}

impl<P, E> Batches<P, E> {
    const SIZE: usize = 32;

    pub(super) fn new() -> Self {
        Self {
            current: Weak::new(),
            room: 0,
        }
    }

    /// The batch for one more child. `None` if the scope has ended.
    #[inline]
    pub(super) fn join(&mut self, judge: &Arc<Judge<P, E>>) -> Option<Arc<Batch<P, E>>> {
        if self.room > 0
            && let Some(batch) = self.current.upgrade()
        {
            self.room -= 1;
            return Some(batch);
        }
        if !judge.status.add_spawned() {
            return None;
        }
        let batch = Arc::new(Batch(judge.clone()));
        (self.current, self.room) = (Arc::downgrade(&batch), Self::SIZE - 1);
        Some(batch)
    }
}

pin_project! {
    pub(super) struct Spawned<F, P, E> {
        #[pin]
        pub(super) member: Member<F>,
        pub(super) batch: Arc<Batch<P, E>>,
    }

    impl<F, P, E> PinnedDrop for Spawned<F, P, E> {
        fn drop(this: Pin<&mut Self>) {
            let this = this.project();
            let judge = &*this.batch.0;
            if is_runtime_gone() && judge.ends != Ends::Never && !judge.status.is_stopping() {
                let cause = "a scope's child was dropped because its runtime shut down";
                judge.report_panic(Panic::new(Box::new(cause)));
            }
            this.member.end(judge);
        }
    }
}

impl<F, T, P, E> Future for Spawned<F, P, E>
where
    F: Future<Output = Result<T, E>>,
    P: Policy<T>,
{
    type Output = Option<P::Value>;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let this = self.project();
        this.member.poll(&this.batch.0, cx)
    }
}
