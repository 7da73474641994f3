//! Decides where a burst of items ends, for `debounce` and `debounce_batch`.

use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use futures_core::Stream;
use pin_project_lite::pin_project;
use tokio::time::Instant;

use super::timed::{Timed, Watch};
use crate::{budget, clock};

pin_project! {
    #[derive(Debug)]
    pub(super) struct Bursts<S> {
        #[pin]
        timed: Timed<S>,
        quiet: Duration,
        max_wait: Duration,
        open: Option<Burst>,
    }
}

#[derive(Debug, Clone, Copy)]
struct Burst {
    /// When `max_wait` is up.
    cutoff: Option<Instant>,
    /// When the burst ends if no more items come.
    due: Option<Instant>,
}

impl<S> Bursts<S> {
    pub(super) fn new(input: S, quiet: Duration) -> Self {
        Self {
            timed: Timed::new(input),
            quiet,
            max_wait: Duration::MAX,
            open: None,
        }
    }

    pub(super) fn set_max_wait(&mut self, max_wait: Duration) {
        self.max_wait = max_wait;
    }

    pub(super) fn input(&self) -> Option<&S> {
        self.timed.input()
    }

    pub(super) fn is_terminated(&self) -> bool {
        self.input().is_none() && self.open.is_none()
    }
}

impl<S: Stream> Bursts<S> {
    /// Hands items to `keep`, which says whether it has room for more, until the burst or the input
    /// ends. Only the end of the input is ready with no item kept.
    #[inline]
    pub(super) fn poll_burst(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        keep: impl FnMut(S::Item) -> bool,
    ) -> Poll<()> {
        ready!(self.as_mut().poll_end(cx, keep));
        *self.project().open = None;
        Poll::Ready(())
    }

    #[inline]
    fn poll_end(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        mut keep: impl FnMut(S::Item) -> bool,
    ) -> Poll<()> {
        let mut this = self.project();
        if clock::has_passed(this.open.and_then(|burst| burst.due)) {
            return Poll::Ready(());
        }
        let mut watch = Watch::default();
        let mut has_grown = false;
        while let Poll::Ready(item) = this.timed.as_mut().poll_item(cx) {
            if !item.is_some_and(&mut keep) || this.quiet.is_zero() {
                return Poll::Ready(());
            }
            has_grown = true;
            let burst = this.open.get_or_insert_with(|| Burst {
                cutoff: clock::after(*this.max_wait),
                due: None,
            });
            if watch.has_passed(burst.cutoff) {
                return Poll::Ready(());
            }
            if budget::poll_step(cx).is_pending() {
                break;
            }
        }
        // There is no quiet between ready items, so only the last of them needs the time.
        if has_grown && let Some(burst) = this.open {
            burst.due = clock::earliest(clock::after(*this.quiet), burst.cutoff);
        }
        (this.timed).poll_until(this.open.and_then(|burst| burst.due), cx)
    }
}
