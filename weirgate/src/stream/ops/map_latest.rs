//! Mapping in which the newest item's future wins.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use futures_core::{FusedStream, Stream};
use pin_project_lite::pin_project;

use super::switch_map::SwitchMap;

pin_project! {
    /// The stream of [`map_latest`](crate::FlowExt::map_latest).
    #[must_use = "streams do nothing unless polled"]
    pub struct MapLatest<S, F, Fut, R> {
        #[pin]
        switch: Switch<S, F, Fut>,
        // So that `Stream` needs no bounds, which the compiler cannot prove in a check for `Send`.
        poll: fn(Pin<&mut Switch<S, F, Fut>>, &mut Context<'_>) -> Poll<Option<R>>,
    }
}

type Switch<S, F, Fut> = SwitchMap<S, F, Once<Fut>>;

impl<S: Stream, F: FnMut(S::Item) -> Fut, Fut: Future> MapLatest<S, F, Fut, Fut::Output> {
    pub(crate) fn new(input: S, f: F) -> Self {
        Self {
            switch: SwitchMap::new(input, f),
            poll: |switch, cx| {
                switch.poll_with(cx, |f, item| Once {
                    future: Some(f(item)),
                })
            },
        }
    }
}

impl<S, F, Fut, R> Stream for MapLatest<S, F, Fut, R> {
    type Item = R;

    #[inline]
    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<R>> {
        let this = self.project();
        (this.poll)(this.switch, cx)
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (0, self.switch.has_ended().then_some(0))
    }
}

impl<S, F, Fut, R> FusedStream for MapLatest<S, F, Fut, R> {
    fn is_terminated(&self) -> bool {
        self.switch.has_ended()
    }
}

opaque_debug!(MapLatest<S, F, Fut, R>);

pin_project! {
    /// A future as a stream of one item.
    struct Once<Fut> {
        #[pin]
        future: Option<Fut>,
    }
}

impl<Fut: Future> Stream for Once<Fut> {
    type Item = Fut::Output;

    #[inline]
    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Fut::Output>> {
        let mut slot = self.project().future;
        let Some(future) = slot.as_mut().as_pin_mut() else {
            return Poll::Ready(None);
        };
        let output = ready!(future.poll(cx));
        slot.set(None);
        Poll::Ready(Some(output))
    }
}
