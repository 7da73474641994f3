//! One worker of a concurrent map: a task that runs item after item.
//!
//! A lane that panics, or is dropped by its runtime while it is busy, leaves a failure for the consumer.

use std::pin::{Pin, pin};
use std::task::{Context as PollContext, Poll, ready};

use pin_project_lite::pin_project;

use super::lane_board::{Item, Next, Shared};
use crate::context::Context;
use crate::error::Panic;
use crate::sync::wake;

pin_project! {
    #[project = Parts]
    pub(super) struct Lane<Tag, T, R, F, Fut> {
        board: Shared<Tag, T, R>,
        index: usize,
        f: F,
        // Taken from the board, and started at the next poll.
        next: Option<Item<Tag, T>>,
        #[pin]
        future: Option<Fut>,
        tag: Option<Tag>,
        context: Context,
        is_dismissed: bool,
    }

    impl<Tag, T, R, F, Fut> PinnedDrop for Lane<Tag, T, R, F, Fut> {
        fn drop(this: Pin<&mut Self>) {
            if this.is_dismissed {
                return;
            }
            let mut this = this.project();
            let mut board = this.board.lock();
            board.lose(*this.index);
            let consumer = board.consumer.take();
            drop(board);
            wake(consumer);
            this.context.enter(|| this.future.set(None));
        }
    }
}

impl<Tag, T, R, F, Fut> Lane<Tag, T, R, F, Fut> {
    pub(super) fn new(board: Shared<Tag, T, R>, index: usize, f: F) -> Self {
        Self {
            board,
            index,
            f,
            next: None,
            future: None,
            tag: None,
            context: Context::NONE,
            is_dismissed: false,
        }
    }
}

impl<Tag, T, R, F, Fut> Future for Lane<Tag, T, R, F, Fut>
where
    F: FnOnce(T) -> Fut + Clone,
    Fut: Future<Output = R>,
{
    type Output = ();

    fn poll(self: Pin<&mut Self>, cx: &mut PollContext<'_>) -> Poll<()> {
        let mut this = self.project();
        let panic = match Panic::catch(|| this.run(cx)) {
            Ok(polled) => return polled,
            Err(panic) => panic,
        };
        let mut board = this.board.lock();
        if board.panic.is_none() {
            board.panic = Some(panic);
        } else {
            drop(board);
            panic.log();
        }
        Poll::Ready(())
    }
}

impl<Tag, T, R, F, Fut> Parts<'_, Tag, T, R, F, Fut>
where
    F: FnOnce(T) -> Fut + Clone,
    Fut: Future<Output = R>,
{
    /// Yields between items as a worker does between jobs, and for the same reasons.
    #[inline]
    fn run(&mut self, cx: &mut PollContext<'_>) -> Poll<()> {
        loop {
            let has_started_one = self.start_next();
            let result = ready!(self.poll_item(cx));

            let mut board = self.board.lock_busy();
            let consumer = result.and_then(|result| {
                board.done.push(result);
                board.consumer.take()
            });
            let next = board.next_for(*self.index, cx.waker());
            drop(board);

            let must_yield = has_started_one || consumer.is_some();
            wake(consumer);
            match next {
                Next::Run(item) => *self.next = Some(item),
                Next::Stay => return Poll::Pending,
                Next::Linger => return pin!(tokio::task::yield_now()).poll(cx),
                Next::Leave => {
                    *self.is_dismissed = true;
                    return Poll::Ready(());
                }
            }
            if must_yield {
                cx.waker().wake_by_ref();
                return Poll::Pending;
            }
        }
    }

    #[inline]
    fn start_next(&mut self) -> bool {
        let Some(item) = self.next.take() else {
            return false;
        };
        (*self.tag, *self.context) = (Some(item.tag), item.context);
        let future = self.context.enter(|| self.f.clone()(item.input));
        self.future.set(Some(future));
        true
    }

    /// Ready with `None` if there is no item.
    #[inline]
    fn poll_item(&mut self, cx: &mut PollContext<'_>) -> Poll<Option<(Tag, R)>> {
        let result = ready!(self.context.enter(|| {
            let Some(future) = self.future.as_mut().as_pin_mut() else {
                return Poll::Ready(None);
            };
            let result = ready!(future.poll(cx));
            self.future.set(None);
            Poll::Ready(Some(result))
        }));
        *self.context = Context::NONE;
        Poll::Ready(self.tag.take().zip(result))
    }
}
